#include "dma/flush_queue.h"

#include <stdlib.h>

/* An empty queue is looked at once in each timeout, but no more often than this. */
#define SHORTEST_IDLE_NS (100 * NS_PER_US)

static pthread_mutex_t membership = PTHREAD_MUTEX_INITIALIZER;
static struct flush_queue *shared_queues;

static void unlink_mapping(struct flush_member *member, const struct dma_mapping *mapping)
{
	*(mapping->older ? &mapping->older->newer : &member->oldest) = mapping->newer;
	*(mapping->newer ? &mapping->newer->older : &member->newest) = mapping->older;
	member->queue->buffers -= mapping->buffers;
}

static void note_stale_time(struct flush_member *member, uint64_t since_ns)
{
	struct dma_counters *counters = &member->ring.mapper.counters;

	counters->max_stale_ns = larger(counters->max_stale_ns, now_ns() - since_ns);
}

/* A ranged unmap removes every mapping in its range, so each range covers stale ones only. */
static void flush_member(struct flush_member *member)
{
	struct iova_ring *ring = &member->ring;
	const struct dma_mapping *end = ring->mappings + ring->count;

	while (member->oldest) {
		struct dma_mapping *first = member->oldest, *last = first;
		uint64_t since_ns = first->stale_since_ns;

		while (first > ring->mappings && first[-1].state == DMA_MAPPING_STALE)
			first--;
		while (last + 1 < end && last[1].state == DMA_MAPPING_STALE)
			last++;
		for (const struct dma_mapping *mapping = first; mapping <= last; mapping++)
			unlink_mapping(member, mapping);
		iova_ring_unmap(ring, first, last, &member->failure);
		note_stale_time(member, since_ns);
	}
}

static void flush(struct flush_queue *queue)
{
	for (struct flush_member *member = queue->members; member; member = member->next)
		flush_member(member);
}

void flush_queue_add(struct flush_member *member, struct dma_mapping *mapping)
{
	struct flush_queue *queue = member->queue;
	uint64_t now = now_ns();

	mapping->state = DMA_MAPPING_STALE;
	mapping->stale_since_ns = now;
	mapping->older = member->newest;
	mapping->newer = NULL;
	*(member->newest ? &member->newest->newer : &member->oldest) = mapping;
	member->newest = mapping;
	queue->buffers += mapping->buffers;
	/* A busy job does not wait for the service thread to get a CPU. */
	if (queue->buffers >= queue->batch ||
	    now - member->oldest->stale_since_ns >= queue->timeout_ns)
		flush(queue);
}

void flush_queue_take_back(struct flush_member *member, struct dma_mapping *mapping)
{
	/* The oldest mapping has been stale the longest, so no other can raise max_stale_ns. */
	if (mapping == member->oldest)
		note_stale_time(member, mapping->stale_since_ns);
	unlink_mapping(member, mapping);
	mapping->state = DMA_MAPPING_LIVE;
}

/* Sleeps at most one timeout. A mapping queued later expires after that, so no job has to wake this
 * thread. */
static uint64_t meet_deadline(struct service_task *task)
{
	struct flush_queue *queue = container_of(task, struct flush_queue, deadline);
	uint64_t due_ns = SERVICE_NEVER;

	pthread_mutex_lock(&queue->lock);
	for (struct flush_member *member = queue->members; member; member = member->next)
		if (member->oldest)
			due_ns =
				smaller(due_ns, member->oldest->stale_since_ns + queue->timeout_ns);
	if (queue->paused) {
		due_ns = SERVICE_NEVER;
	} else if (due_ns == SERVICE_NEVER || due_ns <= now_ns()) {
		flush(queue);
		due_ns = now_ns() + larger(queue->timeout_ns, SHORTEST_IDLE_NS);
	}
	pthread_mutex_unlock(&queue->lock);
	return due_ns;
}

void flush_queue_set_paused(struct flush_member *member, bool paused)
{
	struct flush_queue *queue = member->queue;

	pthread_mutex_lock(&queue->lock);
	uint64_t now = now_ns();
	if (paused)
		member->paused_at_ns = now;
	else
		for (struct dma_mapping *stale = member->oldest; stale; stale = stale->newer)
			stale->stale_since_ns += now - member->paused_at_ns;
	queue->paused += paused ? 1 : -1;
	bool resumes = !queue->paused;
	pthread_mutex_unlock(&queue->lock);
	if (resumes)
		service_run_soon(&queue->deadline);
}

static struct flush_queue *create_queue(const struct dma_mapper *mapper, struct vn_error *error)
{
	struct flush_queue *queue = malloc(sizeof(*queue));

	if (!queue) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	*queue = (struct flush_queue){ .lock = PTHREAD_MUTEX_INITIALIZER,
				       .batch = mapper->settings.lazy_batch,
				       .timeout_ns = mapper->settings.lazy_timeout_ns,
				       .deadline = { .run = meet_deadline, .eventfd = -1 } };
	if (service_add(&queue->deadline, error)) {
		free(queue);
		return NULL;
	}
	if (mapper->settings.lazy_shared) {
		queue->space = mapper->device.space;
		queue->next_shared = shared_queues;
		shared_queues = queue;
	}
	return queue;
}

static void destroy_queue(struct flush_queue *queue)
{
	for (struct flush_queue **link = &shared_queues; *link; link = &(*link)->next_shared)
		if (*link == queue) {
			*link = queue->next_shared;
			break;
		}
	service_remove(&queue->deadline);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

static struct flush_queue *find_or_create(const struct dma_mapper *mapper, struct vn_error *error)
{
	struct flush_queue *queue = mapper->settings.lazy_shared ? shared_queues : NULL;

	while (queue && queue->space != mapper->device.space)
		queue = queue->next_shared;
	if (!queue)
		return create_queue(mapper, error);
	if (queue->batch == mapper->settings.lazy_batch &&
	    queue->timeout_ns == mapper->settings.lazy_timeout_ns)
		return queue;
	vn_error_set(error, EINVAL,
		     "the shared flush queue has other bounds. Give its jobs the same lazy_batch "
		     "and lazy_timeout.");
	return NULL;
}

int flush_queue_join(struct flush_member *member, struct vn_error *error)
{
	pthread_mutex_lock(&membership);
	struct flush_queue *queue = find_or_create(&member->ring.mapper, error);
	if (queue) {
		pthread_mutex_lock(&queue->lock);
		member->queue = queue;
		member->next = queue->members;
		queue->members = member;
		pthread_mutex_unlock(&queue->lock);
	}
	pthread_mutex_unlock(&membership);
	return queue ? 0 : -1;
}

void flush_queue_leave(struct flush_member *member)
{
	struct flush_queue *queue = member->queue;
	struct flush_member **link = &queue->members;

	pthread_mutex_lock(&membership);
	pthread_mutex_lock(&queue->lock);
	flush_member(member);
	while (*link != member)
		link = &(*link)->next;
	*link = member->next;
	bool empty = !queue->members;
	pthread_mutex_unlock(&queue->lock);
	if (empty)
		destroy_queue(queue);
	pthread_mutex_unlock(&membership);
}
