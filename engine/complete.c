/* From the completion ring to fio. All of it counts in fio's clat. */
#include "job.h"

/* Reading the clock is left to one poll in this many. */
#define POLLS_PER_LOOK 256

/* Accounts for a command on the general path, which in a shared queue may be another job's. */
static __attribute__((noinline)) void account(struct request *request, uint16_t status)
{
	struct lane *lane = request->lane;

	if (request->state != REQUEST_POSTED) {
		request_adopt_direct(request);
	} else {
		lane->outstanding--;
		request->outstanding--;
	}
	if (!request->status)
		request->status = status;
	if (request->outstanding || request->posting)
		return;
	request->state = REQUEST_FINISHED;
	request_list_add(&lane->finished, request);
}

/* Takes up to `most` completions, and announces new commands if it finds none. */
static inline bool reap(struct job *job, struct nvme_queue *queue, unsigned int most,
			uint32_t *tail)
{
	if (!nvme_queue_peek(queue, tail)) {
		nvme_queue_announce(queue);
		return true;
	}
	do {
		struct request *request = nvme_queue_consume(queue, *tail);

		if (RARELY(!request))
			return false;
		if (USUALLY(request->state == REQUEST_DIRECT && !nvme_completion_status(*tail)))
			job_hand_back(job, request);
		else
			account(request, nvme_completion_status(*tail));
	} while (--most && nvme_queue_peek(queue, tail));
	return true;
}

/* Mappings are released outside a shared queue's lock, and by the job that made them. */
static __attribute__((noinline)) void settle(struct lane *lane)
{
	struct request_list finished = lane->finished;
	struct request *request;

	lane->finished.first = NULL;
	if (lane->backlog.first)
		submit_backlog(lane);
	lane_unlock(lane);
	while ((request = request_list_take(&finished)))
		request_finish(request);
}

static __attribute__((noinline, cold)) void reject_id(struct lane *lane, uint32_t tail)
{
	struct vn_error error;

	nvme_controller_bad_id(lane->device->controller, tail, &error);
	watchdog_abandon(lane, &error);
}

static __attribute__((noinline)) void poll_shared(struct lane *lane)
{
	uint32_t tail = 0;

	lane_lock(lane);
	/* After a failure the queue may still name requests of jobs that have ended. */
	bool valid = nvme_controller_failed(lane->device->controller) ||
		     reap(lane->job, lane->queue, UINT_MAX, &tail);
	/* Another job's completions must not keep this one's commands waiting. */
	if (!lane->finished.first)
		nvme_queue_announce(lane->queue);
	settle(lane);
	if (!valid)
		reject_id(lane, tail);
}

static inline void poll_lane(struct job *job, struct lane *lane, unsigned int most)
{
	uint32_t tail;

	if (RARELY(lane->shared | lane->dead)) {
		if (!lane->dead)
			poll_shared(lane);
	} else if (RARELY(!reap(job, lane->queue, most, &tail))) {
		reject_id(lane, tail);
	} else if (lane->finished.first || lane->backlog.first) {
		settle(lane);
	}
}

void complete_poll(struct lane *lane, unsigned int most)
{
	poll_lane(lane->job, lane, most);
}

static void poll_every_lane(struct job *job)
{
	for (struct lane *lane = job->lanes; lane < job->lanes_end; lane++)
		complete_poll(lane, UINT_MAX);
	if (!(++job->polls % POLLS_PER_LOOK))
		watchdog_look(job);
}

void complete_wait_for(struct job *job, const struct io_u *unit)
{
	unsigned int at = job->unseen;

	while (at == job->ready_end || job->ready[at & job->ready_mask] != unit)
		if (at == job->ready_end)
			poll_every_lane(job);
		else
			at++;
	for (job->ready_end--; at != job->ready_end; at++)
		job->ready[at & job->ready_mask] = job->ready[(at + 1) & job->ready_mask];
}

void complete_drain(struct job *job)
{
	struct vn_error error;

	while (watchdog_anything_in_flight(job))
		poll_every_lane(job);
	for (; job->unseen != job->ready_end; job->unseen++) {
		struct request *request = job->ready[job->unseen & job->ready_mask]->engine_data;

		if (request->unit->error && !job->failure.code) {
			request_explain(request, &error);
			job_stop(job, &error);
		}
	}
}

static inline int report(struct job *job, unsigned int count)
{
	job->reported = job->unseen;
	job->unseen += count;
	return (int)count;
}

static __attribute__((noinline)) int wait_on_all_lanes(struct job *job, unsigned int least,
						       unsigned int most)
{
	unsigned int count = job->ready_end - job->unseen;

	while (count < most) {
		struct lane *lane = job->next_lane;
		/* Taking the lanes in turn keeps a busy one from starving the others. */
		bool last = lane + 1 == job->lanes_end;

		job->next_lane = last ? job->lanes : lane + 1;
		poll_lane(job, lane, most - count);
		bool in_flight = USUALLY(++job->polls % POLLS_PER_LOOK) || watchdog_look(job);

		count = job->ready_end - job->unseen;
		if ((count >= least && (count || last)) || !in_flight)
			break;
	}
	return report(job, count < most ? count : most);
}

/*
 * A job with one direct lane gets a loop of its own for successful direct commands. It leaves
 * anything else in the ring, and the watchdog's turn, to wait_on_all_lanes.
 */
int complete_getevents(struct thread_data *td, unsigned int least, unsigned int most,
		       const struct timespec *timeout)
{
	struct job *job = td->io_ops_data;
	struct nvme_queue *queue = job->only_queue;
	unsigned int count = 0;
	uint32_t tail;

	/* fio gives a timeout only with least == 0, and then it is zero. */
	(void)timeout;
	if (!queue || job->ready_end != job->unseen)
		return wait_on_all_lanes(job, least, most);
	while (USUALLY((job->polls + 1) % POLLS_PER_LOOK)) {
		job->polls++;
		if (!nvme_queue_peek(queue, &tail)) {
			if (count && count >= least)
				return report(job, count);
			nvme_queue_announce(queue);
			if (!least)
				return 0;
			continue;
		}
		struct request *request = nvme_queue_owner(queue, tail);

		if (RARELY(!request || nvme_completion_status(tail)))
			break;
		if (request->state == REQUEST_DIRECT) {
			nvme_queue_advance(queue, tail);
			job_hand_back(job, request);
			count++;
		} else if (request->state == REQUEST_MAPPED) {
			nvme_queue_advance(queue, tail);
			request_finish(request);
			count = job->ready_end - job->unseen;
			if (RARELY(!job->only_queue))
				break;
		} else {
			break;
		}
		if (count >= most)
			return report(job, most);
	}
	return wait_on_all_lanes(job, least, most);
}

struct io_u *complete_event(struct thread_data *td, int index)
{
	const struct job *job = td->io_ops_data;

	return job->ready[(job->reported + (unsigned int)index) & job->ready_mask];
}
