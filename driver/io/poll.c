/* From the completion queue to the front end. */
#include "io/buffers.h"
#include "io/timeouts.h"
#include "nvme/health.h"

static unsigned int take_finished(struct io_session *session, struct io_request **done,
				  unsigned int count, unsigned int max)
{
	while (count < max && session->finished.first)
		done[count++] = request_list_take(&session->finished);
	return count;
}

/* Posts more parts of the listed requests that have any, and returns those that are completed. */
static NOINLINE struct io_request *continue_splits(struct io_lane *lane, struct io_request *list)
{
	for (struct io_request **link = &list, *request; (request = *link);) {
		if (!request->split) {
			link = &request->next;
			continue;
		}
		*link = request->next;
		request->listed = false;
		lane_post_parts(lane, request);
		if (lane->session->plan->config.ring_at_submit)
			nvme_queue_ring_sq_doorbell(lane->queue);
	}
	return list;
}

/* Ends a lane's turn: attends to its listed requests, and unlocks it. */
static NOINLINE void settle(struct io_lane *lane)
{
	struct io_request *request = lane->attention.first, *next;

	request_list_clear(&lane->attention);
	if (unlikely(lane->splits_in_waves))
		request = continue_splits(lane, request);
	/* System calls happen outside a shared queue's lock, and in the session that mapped. */
	lane_unlock(lane);
	for (; request; request = next) {
		next = request->next;
		release_buffers(request);
	}
}

static COLD void reject_id(struct io_lane *lane, uint32_t dw3)
{
	struct vn_error error;

	lane_unlock(lane);
	nvme_controller_bad_id(lane->device->controller, dw3, &error);
	lane_abandon(lane, &error);
}

/* After a failure a shared queue may still name requests of sessions that have been freed. */
static NOINLINE void lock_or_abandon(struct io_lane *lane)
{
	lane_lock(lane);
	if (likely(!nvme_controller_failed(lane->device->controller)))
		return;
	lane_unlock(lane);
	io_check_health(lane->session);
}

/* Notes a completion for a request that cannot go straight back. It may be another session's. */
static inline void account(struct io_request *request, uint16_t status)
{
	if (unlikely(status) && !request->status)
		request->status = status;
	if (unlikely(request->split)) {
		request->split = --request->parts || request->io.blocks;
		if (request->listed || (request->split && !request->io.blocks))
			return;
	}
	lane_add_for_attention(request->lane, request);
}

/* Takes completions, up to as many of the lane's own as `done` has room for. Returns its count. */
static ALWAYS_INLINE unsigned int reap(struct io_lane *lane, struct io_request **done,
				       unsigned int count, unsigned int max)
{
	struct nvme_queue *queue = lane->queue;
	uint32_t dw3;

	if (!nvme_queue_peek(queue, &dw3)) {
		/* A deferred doorbell waits no longer than until a poll finds nothing. */
		nvme_queue_ring_sq_doorbell(queue);
		return count;
	}
	do {
		struct nvme_tracker *tracker = nvme_queue_find(queue, dw3);

		if (unlikely(!tracker)) {
			reject_id(lane, dw3);
			break;
		}
		struct io_request *request = tracker->owner;

		request->result = nvme_queue_result(queue);
		nvme_queue_advance(queue, tracker);
		if (likely(request->lane == lane->unless_it_prepares && !request->split &&
			   !nvme_completion_status(dw3))) {
			done[count++] = request;
		} else {
			max -= request->lane == lane;
			account(request, nvme_completion_status(dw3));
		}
	} while (count < max && nvme_queue_peek(queue, &dw3));
	return count;
}

unsigned int io_poll(struct io_session *session, struct io_request **done, unsigned int min,
		     unsigned int max)
{
	unsigned int count = 0;

	if (unlikely(session->finished.first)) {
		count = take_finished(session, done, 0, max);
		if (count >= min)
			goto out;
	}
	for (;;) {
		/* Taking the lanes in turn keeps a busy one from starving the others. */
		struct io_lane *lane = session->next_lane;

		session->next_lane = lane->next;
		if (unlikely(lane->shared))
			lock_or_abandon(lane);
		count = reap(lane, done, count, max);
		if (unlikely(lane->shared || lane->attention.first)) {
			/* Another session's completions must not keep this one's commands waiting.
			 */
			if (!count && !lane->attention.first)
				nvme_queue_ring_sq_doorbell(lane->queue);
			settle(lane);
			count = take_finished(session, done, count, max);
		}
		if (unlikely(!++session->polls)) {
			io_check_health(session);
			min = (unsigned int)smaller(min, session->in_flight);
		}
		if (count >= min && (count || lane->next == session->lanes))
			break;
	}
out:
	session->in_flight -= count;
	return count;
}

void io_wait(struct io_session *session, const struct io_request *request)
{
	struct request_list others;
	struct io_request *done;
	unsigned int count = 0;

	request_list_clear(&others);
	for (; io_poll(session, &done, 1, 1) && done != request; count++)
		request_list_add(&others, done);
	while ((done = request_list_take(&session->finished)))
		request_list_add(&others, done);
	if (others.first)
		session->finished = others;
	session->in_flight += count;
}

unsigned int io_in_flight(const struct io_session *session)
{
	return session->in_flight;
}
