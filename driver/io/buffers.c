#include "io/buffers.h"

#include "io/failure.h"

static bool host_protects(const struct io_lane *lane)
{
	return lane->plan.format.tagged &&
	       !lane->session->plan->config.nvme.protection.by_controller;
}

static struct nvme_blocks blocks_of(const struct io_request *request)
{
	return (struct nvme_blocks){ (uint8_t *)request->data.host,
				     (uint8_t *)request->metadata.host,
				     divide_exactly(request->offset, request->lane->block),
				     divide_exactly(request->bytes, request->lane->block) };
}

static NOINLINE int prepare_metadata(struct io_lane *lane, struct io_request *list,
				     struct vn_error *error)
{
	for (struct io_request *request = list; request; request = request->next) {
		struct nvme_blocks blocks = blocks_of(request);
		enum iommu_access access = request->io.operation->access;

		if (access == IOMMU_DEVICE_READS && host_protects(lane))
			nvme_protect(lane->plan.ns, &lane->session->plan->config.nvme.protection,
				     &blocks);
		if (!access || !lane->metadata_mapper)
			continue;
		request->metadata.access = access;
		request->metadata.bytes = (uint32_t)blocks.count * lane->plan.format.metadata_bytes;
		request->metadata.next = NULL;
		if (dma_map(lane->metadata_mapper, &request->metadata, error))
			return -1;
		request->io.metadata = dma_addrs_at(&request->metadata.addrs, 0);
	}
	return 0;
}

int prepare_buffers(struct io_lane *lane, struct io_request *list, struct vn_error *error)
{
	struct dma_buffer *batch = NULL, **end = &batch;

	for (struct io_request *request = list; request; request = request->next) {
		request->data.access = request->io.operation->access;
		if (unlikely(!request->data.access))
			continue;
		request->data.bytes = (uint32_t)request->bytes;
		request->data.mapping = request->metadata.mapping = NULL;
		request->io.data = &request->data.addrs;
		request->io.data_offset = 0;
		*end = &request->data;
		end = &request->data.next;
	}
	*end = NULL;
	if (unlikely(lane->plan.ns->metadata_bytes) && prepare_metadata(lane, list, error))
		return -1;
	return batch ? dma_map(lane->mapper, batch, error) : 0;
}

static NOINLINE void check_protection(struct io_request *request)
{
	const struct io_lane *lane = request->lane;
	struct nvme_blocks blocks = blocks_of(request);

	if (request->op == IO_READ && host_protects(lane) && !request->status && !request->error)
		request->status = nvme_check_protection(
			lane->plan.ns, &lane->session->plan->config.nvme.protection, &blocks);
}

void release_buffers(struct io_request *request)
{
	struct io_lane *lane = request->lane;
	struct dma_buffer *freed;
	struct vn_error error;
	int failed = 0;

	if (unlikely(!lane->prepares || !request->data.access)) {
		request_finish(request);
		return;
	}
	if (unlikely(lane->metadata_mapper))
		failed = dma_release(lane->metadata_mapper, &request->metadata, &freed, &error);
	failed |= dma_release(lane->mapper, &request->data, &freed, &error);
	/* A buffer that is still mapped is safe to hand back only from a stopped controller. */
	if (unlikely(failed))
		lane_stop_controller(lane, &error);
	for (; freed; freed = freed->next) {
		request = container_of(freed, struct io_request, data);
		if (unlikely(failed))
			request_fail(request, error.code, "its buffer could not be unmapped");
		if (unlikely(lane->plan.format.tagged))
			check_protection(request);
		request_finish(request);
	}
}
