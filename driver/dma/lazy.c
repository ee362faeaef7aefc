/* A buffer is mapped at a fresh IOVA, and its unmap waits in a flush queue. */
#include <stdlib.h>

#include "dma/flush_queue.h"

struct lazy {
	struct flush_member member;
	uint32_t *last_part; /* with lazy_reuse: where each slot of the pool was last mapped */
};

static int lazy_needs(const struct dma_settings *settings, const struct dma_pool_shape *shape,
		      const struct iommu_limits *limits, struct dma_needs *needs,
		      struct vn_error *error)
{
	uint64_t pinned = settings->lazy_batch * dma_pool_buffer_span(shape);

	(void)limits;
	(void)error;
	dma_window_needs(settings, shape, settings->lazy_batch, needs);
	if (settings->lazy_shared) {
		needs->shared_mappings = settings->lazy_batch;
		needs->shared_pinned_bytes = larger(needs->shared_pinned_bytes, pinned);
	} else {
		needs->mappings += settings->lazy_batch;
		needs->pinned_bytes += pinned;
	}
	return 0;
}

static int lazy_open(struct dma_mapper *mapper, struct vn_error *error)
{
	struct lazy *self = (struct lazy *)mapper;

	if (mapper->settings.lazy_reuse) {
		self->last_part = calloc(mapper->pool->shape.slots, sizeof(*self->last_part));
		if (!self->last_part)
			return vn_out_of_memory(error);
	}
	if (dma_window_open(&self->member.window, mapper->settings.lazy_batch, error))
		return -1;
	return flush_queue_join(&self->member, error);
}

static int pass_on_failure(const struct flush_member *member, struct vn_error *error)
{
	if (USUALLY(!member->failure.code))
		return 0;
	*error = member->failure;
	return -1;
}

static int lazy_close(struct dma_mapper *mapper, struct vn_error *error)
{
	struct lazy *self = (struct lazy *)mapper;

	if (self->member.queue)
		flush_queue_leave(&self->member);
	free(self->last_part);
	int result = dma_window_close(&self->member.window, error);
	return pass_on_failure(&self->member, error) | result;
}

/* Only an exact match is reused, so the device never gains a page or a direction by it. */
static struct dma_mapping *take_back(struct lazy *self, const struct dma_run *run)
{
	if (!self->last_part)
		return NULL;
	struct dma_mapping *mapping =
		&self->member.window.mappings[self->last_part[run->first->slot]];

	if (mapping->state != DMA_MAPPING_STALE || mapping->host != run->host ||
	    mapping->bytes != run->bytes || mapping->access != run->first->access)
		return NULL;
	flush_queue_take_back(&self->member, mapping);
	return mapping;
}

/* Called with the lock, which it drops for the system call. */
static struct dma_mapping *map_afresh(struct lazy *self, const struct dma_run *run,
				      struct vn_error *error)
{
	struct dma_window *window = &self->member.window;
	struct dma_mapping *mapping = dma_window_claim(window, run);

	pthread_mutex_unlock(&self->member.queue->lock);
	int result = dma_window_map(window, mapping, error);
	pthread_mutex_lock(&self->member.queue->lock);
	if (result) {
		mapping->state = DMA_MAPPING_FREE;
		return NULL;
	}
	if (self->last_part)
		self->last_part[run->first->slot] = (uint32_t)(mapping - window->mappings);
	return mapping;
}

static int lazy_map(struct dma_mapper *mapper, struct dma_buffer *list, struct vn_error *error)
{
	struct lazy *self = (struct lazy *)mapper;
	struct dma_window *window = &self->member.window;

	list = dma_sort_for_runs(window, list);
	pthread_mutex_lock(&self->member.queue->lock);
	int result = pass_on_failure(&self->member, error);
	while (list && !result) {
		struct dma_run run = dma_take_run(window, &list);
		struct dma_mapping *mapping = take_back(self, &run);

		if (!mapping)
			mapping = map_afresh(self, &run, error);
		if (mapping)
			dma_window_assign(window, mapping, &run);
		else
			result = -1;
	}
	pthread_mutex_unlock(&self->member.queue->lock);
	return result;
}

static int lazy_release(struct dma_mapper *mapper, struct dma_buffer *buffer,
			struct dma_buffer **freed, struct vn_error *error)
{
	struct flush_member *member = (struct flush_member *)mapper;

	(void)freed;
	if (!buffer->mapping || --buffer->mapping->unfinished)
		return 0;
	pthread_mutex_lock(&member->queue->lock);
	flush_queue_add(member, buffer->mapping);
	int result = pass_on_failure(member, error);
	pthread_mutex_unlock(&member->queue->lock);
	return result;
}

static void lazy_set_paused(struct dma_mapper *mapper, bool paused)
{
	flush_queue_set_paused((struct flush_member *)mapper, paused);
}

const struct dma_policy dma_lazy = {
	.name = "lazy",
	.state_bytes = sizeof(struct lazy),
	.needs = lazy_needs,
	.open = lazy_open,
	.close = lazy_close,
	.map = lazy_map,
	.release = lazy_release,
	.set_paused = lazy_set_paused,
};
