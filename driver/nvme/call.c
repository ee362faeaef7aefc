#include "nvme/call.h"

#include <string.h>
#include <unistd.h>

#include "nvme/status.h"
#include "pci/wait.h"

#define POLL_US 20
#define RETRY_NS (100 * NS_PER_MS)
#define HEALTH_INTERVAL_NS (100 * NS_PER_MS)

static int wait_for_completion(struct nvme_controller *controller, struct nvme_queue *queue,
			       uint32_t *dw3, struct vn_error *error)
{
	uint64_t start = now_ns(), checked = start;

	for (;; usleep(POLL_US)) {
		uint64_t now = now_ns();

		if (nvme_queue_peek(queue, dw3))
			return 0;
		if (now - start > controller->admin_timeout_ns)
			return nvme_controller_timed_out(controller, controller->admin_timeout_ns,
							 error);
		if (now - checked > HEALTH_INTERVAL_NS) {
			checked = now;
			if (nvme_controller_check(controller, error))
				return -1;
		}
	}
}

static int call_once(struct nvme_controller *controller, struct nvme_queue *queue,
		     struct nvme_call *call, struct vn_error *error)
{
	bool sends = le32toh(call->command.cdw0.raw) & NVME_OPCODE_SENDS;
	uint32_t dw3;

	call->status = 0;
	if (nvme_controller_failed(controller))
		return nvme_controller_check(controller, error);

	uint32_t id = nvme_queue_track(queue, call);
	struct nvme_list page = nvme_queue_list(queue, id);
	struct nvme_command *command = nvme_queue_post(queue);

	*command = call->command;
	command->cdw0.raw |= to_le32(id << 16).raw;
	if (call->data) {
		/* A transfer that never happens must not leave an earlier answer here. */
		memset(page.host, 0, SMALL_PAGE);
		if (sends)
			memcpy(page.host, call->data, SMALL_PAGE);
		command->data[0] = to_le64(dma_addrs_at(&page.addrs, 0));
	}
	nvme_queue_ring_sq_doorbell(queue);
	if (wait_for_completion(controller, queue, &dw3, error))
		return -1;
	call->result = (uint32_t)nvme_queue_result(queue);
	if (!nvme_queue_consume(queue, dw3))
		return nvme_controller_bad_id(controller, dw3, error);
	call->status = nvme_completion_status(dw3);
	if (call->status)
		return vn_fail(error, EIO, "%s failed: %s (status %#x).", call->name,
			       nvme_status_name(call->status), call->status & NVME_STATUS_MASK);
	if (call->data && !sends)
		memcpy(call->data, page.host, SMALL_PAGE);
	return 0;
}

bool nvme_not_ready_yet(uint16_t status)
{
	unsigned int code = status & (NVME_STATUS_MASK | NVME_DO_NOT_RETRY);

	return code == NVME_NAMESPACE_NOT_READY || code == NVME_FORMAT_IN_PROGRESS ||
	       code == NVME_ADMIN_MEDIA_NOT_READY;
}

int nvme_call(struct nvme_controller *controller, struct nvme_queue *queue, struct nvme_call *call,
	      struct vn_error *error)
{
	uint64_t patience =
		larger(controller->admin_timeout_ns, controller->info.ready_ms * NS_PER_MS);
	uint64_t deadline = pci_clock_ns() + patience;

	for (; call_once(controller, queue, call, error); pci_pause(RETRY_NS)) {
		if (!nvme_not_ready_yet(call->status))
			return -1;
		if (pci_clock_ns() > deadline)
			return vn_fail(
				error, EBUSY,
				"the drive still answers \"%s\" after %g s. It may be "
				"recovering or formatting: run again later, or raise io_timeout.",
				nvme_status_name(call->status), (double)patience / NS_PER_S);
	}
	return 0;
}

int nvme_admin(struct nvme_controller *controller, struct nvme_call *call, struct vn_error *error)
{
	pthread_mutex_lock(&controller->admin_lock);
	int result = nvme_call(controller, &controller->admin, call, error);
	pthread_mutex_unlock(&controller->admin_lock);
	return result;
}
