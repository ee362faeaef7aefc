/* From the completion queue to the front end. */
#include "io/buffers.h"
#include "io/timeouts.h"
#include "nvme/health.h"

/* Posts what has been waiting for room, unlocks, and releases the buffers of what is completed. */
static NOINLINE void settle(struct io_lane *lane)
{
	struct io_request *request = lane->completed.first, *next;

	request_list_clear(&lane->completed);
	if (unlikely(lane->waiting.first)) {
		lane_post(lane);
		if (lane->session->plan->config.ring_at_submit)
			nvme_queue_ring_sq_doorbell(lane->queue);
	}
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
static NOINLINE bool lock_if_healthy(struct io_lane *lane)
{
	lane_lock(lane);
	if (likely(!nvme_controller_failed(lane->device->controller)))
		return true;
	lane_unlock(lane);
	return false;
}

/*
 * Takes completions until `wanted` of the lane's own requests are completed. One that needs nothing
 * more goes straight to `done`. Any other goes to its lane's list, which in a shared queue may be
 * another session's. Returns the new end of `done`.
 */
static inline struct io_request **reap(struct io_lane *lane, struct io_request **done,
				       size_t wanted)
{
	struct nvme_queue *queue = lane->queue;
	size_t left = wanted;
	uint32_t dw3;

	if (unlikely(lane->shared) && !lock_if_healthy(lane))
		return done;
	while (nvme_queue_peek(queue, &dw3)) {
		struct io_request *request = nvme_queue_owner(queue, dw3);

		if (unlikely(!request)) {
			reject_id(lane, dw3);
			return done;
		}
		struct io_lane *owner = request->lane;

		request->result = nvme_queue_result(queue);
		nvme_queue_advance(queue, dw3);
		owner->room++;
		if (unlikely(nvme_completion_status(dw3)) && !request->status)
			request->status = nvme_completion_status(dw3);
		if (unlikely(--request->pending))
			continue;
		if (likely(owner == lane && !lane->prepares && !request->status))
			*done++ = request;
		else
			request_list_add(&owner->completed, request);
		if (owner == lane && !--left)
			break;
	}
	if (lane->completed.first || unlikely(lane->waiting.first)) {
		if (left == wanted && !lane->completed.first)
			nvme_queue_ring_sq_doorbell(queue);
		settle(lane);
		return done;
	}
	/* A deferred doorbell waits no longer than until a poll finds nothing. */
	if (left == wanted)
		nvme_queue_ring_sq_doorbell(queue);
	lane_unlock(lane);
	return done;
}

unsigned int io_poll(struct io_session *session, struct io_request **done, unsigned int min,
		     unsigned int max)
{
	struct io_request **next = done, **end = done + max;
	bool polled_all = false;

	for (;;) {
		while (session->finished.first && next < end)
			*next++ = request_list_take(&session->finished);
		unsigned int count = (unsigned int)(next - done);

		if (count >= min && (count || polled_all)) {
			session->in_flight -= count;
			return count;
		}
		/* Taking the lanes in turn keeps a busy one from starving the others. */
		struct io_lane *lane = session->next_lane;

		session->next_lane = lane->next;
		polled_all = lane->next == session->lanes;
		next = reap(lane, next, max - count);
		if (unlikely(!++session->polls)) {
			io_check_health(session);
			min = (unsigned int)smaller(min, session->in_flight);
		}
	}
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
