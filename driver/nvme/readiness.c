#include "nvme/readiness.h"

#include "nvme/admin.h"
#include "nvme/data_pointer.h"

/* The command's list space has a page of PRPs, then the metadata, and then the block. */
static int read_first_block(struct nvme_controller *controller, struct nvme_queue *queue,
			    const struct nvme_namespace *ns, struct vn_error *error)
{
	struct dma_addrs space = nvme_queue_list(queue, 0).addrs;
	struct nvme_call call = {
		.name = "Read", .command = { .cdw0 = to_le32(NVME_READ), .nsid = to_le32(ns->id) }
	};

	if (ns->metadata_bytes && !ns->extended)
		call.command.metadata = to_le64(dma_addrs_at(&space, SMALL_PAGE));
	nvme_set_prps(call.command.data, &space,
		      SMALL_PAGE + align_up(ns->metadata_bytes, SMALL_PAGE),
		      ns->data_bytes + (ns->extended ? ns->metadata_bytes : 0), queue, 0);
	/* Any other error is about that block, which the job may never touch. */
	if (nvme_call(controller, queue, &call, error) &&
	    (!call.status || nvme_not_ready_yet(call.status)))
		return -1;
	return 0;
}

int nvme_wait_for_namespace(struct nvme_controller *controller, const struct nvme_namespace *ns,
			    struct vn_error *error)
{
	struct nvme_queue_shape shape = {
		.entries =
			(uint32_t)smaller(nvme_control_shape.entries, controller->info.max_entries),
		.commands = 1,
		.list_bytes = (uint32_t)(SMALL_PAGE + 2 * align_up(ns->metadata_bytes, SMALL_PAGE) +
					 align_up(ns->data_bytes, SMALL_PAGE)),
	};
	struct nvme_queue queue;
	struct vn_error secondary;

	/* QEMU's are ready at once, and its counts of commands and IOTLB misses should be the
	 * jobs'. */
	if (controller->info.vendor == NVME_VENDOR_OF_QEMU)
		return 0;
	/* Other jobs may hold every queue. A job that needs one of its own then fails by itself. */
	if (nvme_create_queue(controller, &queue, &shape, error))
		return nvme_controller_failed(controller) ? -1 : 0;
	int result = read_first_block(controller, &queue, ns, error);

	return nvme_delete_queue(controller, &queue, result ? &secondary : error) ? -1 : result;
}
