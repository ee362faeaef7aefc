#include "io/timeouts.h"

#include "io/buffers.h"
#include "io/failure.h"
#include "nvme/health.h"

#define MAX_INTERVAL_NS (100 * NS_PER_MS)

void lane_abandon(struct io_lane *lane, const struct vn_error *cause)
{
	struct io_session *session = lane->session;
	struct io_request *request;

	lane_stop_session(lane, cause);
	/* Whoever takes a shared queue's lock after this sees the failure, and reaps nothing. */
	lane_lock(lane);
	lane_count_doorbells(lane);
	lane_unlock(lane);
	lane->abandoned = true;
	lane->shared = false;
	lane->queue = &session->no_queue;
	request_list_clear(&lane->waiting);

	while ((request = request_list_take(&lane->completed)))
		release_buffers(request);
	for (uint32_t tag = 0; tag < session->plan->config.depth; tag++) {
		request = &session->requests[tag];
		if (request->lane != lane || !request->pending)
			continue;
		request->pending = 0;
		request_fail(request, cause->code, "the controller was stopped");
		release_buffers(request);
	}
}

/* For how long the lane's oldest command has been seen at the device. The caller has the lock. */
static uint64_t longest_wait(struct io_lane *lane, uint64_t now)
{
	struct nvme_queue *queue = lane->queue;
	uint64_t longest = 0;

	/* A command cannot be late while the device has not been told of it. */
	nvme_queue_ring_sq_doorbell(queue);
	for (uint32_t index = 0; index < queue->shape.commands; index++) {
		const struct nvme_tracker *tracker = &queue->trackers[index];
		struct io_request *request = tracker->owner;

		if (tracker->id & NVME_TRACKER_IDLE || request->lane != lane)
			continue;
		if (!request->first_seen_ns)
			request->first_seen_ns = now;
		uint64_t waited = now - request->first_seen_ns;

		/* If its completion is there, it is this process that was stopped or slow. */
		if (waited > longest && !nvme_queue_has_completed(queue, tracker->id))
			longest = waited;
	}
	return longest;
}

static void check_timeouts(struct io_lane *lane, uint64_t now)
{
	struct nvme_controller *controller = lane->device->controller;
	uint64_t timeout_ns = lane->session->plan->config.timeout_ns;
	struct vn_error cause;

	lane_lock(lane);
	uint64_t waited = nvme_controller_failed(controller) ? 0 : longest_wait(lane, now);
	lane_unlock(lane);
	/* The status register is read only for a command that two checks have seen. */
	if ((waited && nvme_controller_check(controller, &cause)) ||
	    (waited >= timeout_ns && nvme_controller_timed_out(controller, timeout_ns, &cause)))
		lane_abandon(lane, &cause);
}

void io_check_health(struct io_session *session)
{
	/* Unlike the fine clock, the coarse one is never a system call. */
	uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
	bool due = now >= session->next_timeout_check_ns;
	struct vn_error cause;

	for (struct io_lane *lane = session->lanes; lane < session->lanes_end; lane++) {
		struct nvme_controller *controller = lane->device->controller;

		if (lane->abandoned)
			continue;
		if (nvme_controller_failed(controller) && nvme_controller_check(controller, &cause))
			lane_abandon(lane, &cause);
		else if (due)
			check_timeouts(lane, now);
	}
	if (due)
		session->next_timeout_check_ns =
			now + smaller(session->plan->config.timeout_ns / 4, MAX_INTERVAL_NS);
}
