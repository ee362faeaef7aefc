/* Finds failed controllers and late commands, without a clock read or a register read for each I/O.
 */
#include "job.h"

#define LONGEST_INTERVAL_NS (100 * NS_PER_MS)

static bool at_device(const struct request *request, const struct lane *lane)
{
	return request->lane == lane && request->state != REQUEST_IDLE &&
	       request->state != REQUEST_FINISHED;
}

void watchdog_abandon(struct lane *lane, struct vn_error *cause)
{
	struct job *job = lane->job;
	struct request *request;

	lane_stop_job(lane, cause);
	/* From here no other job in a shared queue looks at these requests. */
	lane_lock(lane);
	lane->dead = true;
	lane->direct_bytes[KIND_READ] = lane->direct_bytes[KIND_WRITE] = 0;
	lane->backlog.first = NULL;
	lane_unlock(lane);

	while ((request = request_list_take(&lane->finished)))
		request_finish(request);
	for (request = job->requests; request < job->requests + job->request_count; request++) {
		if (!at_device(request, lane))
			continue;
		if (request->state != REQUEST_POSTED)
			request_adopt_direct(request);
		request_fail(request, cause->code, "the controller was stopped");
		request_finish(request);
	}
}

/* How long the oldest command has been seen at the device, for one that was there before `now`. */
static uint64_t longest_wait(struct lane *lane, uint64_t now)
{
	const struct job *job = lane->job;
	uint64_t longest = 0;

	lane_lock(lane);
	/* A command is not late while the device has not been told of it. */
	nvme_queue_announce(lane->queue);
	for (struct request *request = job->requests; request < job->requests + job->request_count;
	     request++) {
		if (!at_device(request, lane) ||
		    (request->state == REQUEST_POSTED && !request->outstanding))
			continue;
		if (!request->watched_since_ns)
			request->watched_since_ns = now;
		longest = larger(longest, now - request->watched_since_ns);
	}
	lane_unlock(lane);
	return longest;
}

static void inspect(struct lane *lane, uint64_t now)
{
	struct nvme_controller *controller = lane->device->controller;
	uint64_t timeout_ns = lane->job->plan.timeout_ns;
	struct vn_error cause;

	uint64_t waited = longest_wait(lane, now);
	if (waited >= timeout_ns) {
		/* It may only be this process that was stopped or slow. */
		complete_poll(lane, UINT_MAX);
		waited = lane->dead ? 0 : longest_wait(lane, now);
	}
	if ((waited && nvme_controller_check(controller, &cause)) ||
	    (waited >= timeout_ns && nvme_controller_timed_out(controller, timeout_ns, &cause)))
		watchdog_abandon(lane, &cause);
}

bool watchdog_anything_in_flight(struct job *job)
{
	bool found = false;

	for (struct request *request = job->requests;
	     !found && request < job->requests + job->request_count; request++) {
		if (!request->lane)
			continue;
		lane_lock(request->lane);
		found = request->state != REQUEST_IDLE;
		lane_unlock(request->lane);
	}
	return found;
}

bool watchdog_look(struct job *job)
{
	/* Unlike the fine clock, the coarse one is never a system call. */
	uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
	bool due = now >= job->next_watch_ns;
	struct vn_error cause;

	for (struct lane *lane = job->lanes; lane < job->lanes_end; lane++) {
		struct nvme_controller *controller = lane->device->controller;

		if (lane->dead)
			continue;
		if (nvme_controller_failed(controller) && nvme_controller_check(controller, &cause))
			watchdog_abandon(lane, &cause);
		else if (due)
			inspect(lane, now);
	}
	if (!due)
		return true;
	job->next_watch_ns = now + smaller(job->plan.timeout_ns / 4, LONGEST_INTERVAL_NS);
	return watchdog_anything_in_flight(job);
}
