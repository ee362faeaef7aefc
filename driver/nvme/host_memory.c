#include "nvme/host_memory.h"

#include "nvme/call.h"

#define FEATURE_HOST_MEMORY_BUFFER 0x0d

/* Base 5.27.1.10, a Host Memory Buffer Descriptor Entry. */
struct descriptor {
	le64 address;
	le32 pages, reserved;
};

static_assert(sizeof(struct descriptor) == 16, "Host Memory Buffer descriptor");

/* The list of descriptors has the last page. */
struct dma_memory_spec nvme_host_memory_spec(const struct nvme_controller_info *info, bool physical,
					     int numa_node)
{
	uint64_t page_size = physical ? 2 * MIB : base_page_size;

	return (struct dma_memory_spec){ .bytes = align_up(info->hmb_preferred_bytes, page_size) +
						  page_size,
					 .page_size = page_size,
					 .numa_node = numa_node,
					 .physical = physical };
}

/* Returns how many contiguous pieces the buffer has, or 0 if they do not suit the drive. */
static uint32_t list_pieces(const struct nvme_controller *controller, struct descriptor *list)
{
	const struct nvme_controller_info *info = &controller->info;
	const struct dma_addrs *addrs = &controller->host_memory_region.addrs;
	uint64_t page = controller->host_memory.spec.page_size, bytes = info->hmb_preferred_bytes;
	uint64_t most = info->hmb_max_pieces ? info->hmb_max_pieces : page / sizeof(*list);
	uint32_t count = 0;

	for (uint64_t start = 0, end; start < bytes; start = end) {
		iova_t address = dma_addrs_at(addrs, start);

		for (end = start + page;
		     end < bytes && dma_addrs_at(addrs, end) == address + end - start;)
			end += page;
		/* The minimum is what the drive can use; a short last piece only goes to waste. */
		if (count == most || (end < bytes && end - start < info->hmb_min_piece_bytes))
			return 0;
		list[count++] = (struct descriptor){
			.address = to_le64(address),
			.pages = to_le32((uint32_t)((smaller(end, bytes) - start) / SMALL_PAGE))
		};
	}
	return count;
}

static struct nvme_call switch_call(bool on)
{
	return nvme_admin_call("Set Features (Host Memory Buffer)", NVME_SET_FEATURES,
			       FEATURE_HOST_MEMORY_BUFFER, on);
}

static int enable(struct nvme_controller *controller, struct vn_error *error)
{
	const struct dma_memory *memory = &controller->host_memory;
	uint64_t list_offset = memory->spec.bytes - memory->spec.page_size;
	uint32_t count = list_pieces(controller, (struct descriptor *)(memory->host + list_offset));
	iova_t list = dma_addrs_at(&controller->host_memory_region.addrs, list_offset);
	struct nvme_call call = switch_call(true);

	if (!count)
		return vn_fail(
			error, ENOMEM,
			"the free huge pages are too scattered for this drive's Host Memory "
			"Buffer. Reserve them at boot (hugepages=), or remove host_memory_buffer.");
	call.command.cdw12 = to_le32((uint32_t)(controller->info.hmb_preferred_bytes / SMALL_PAGE));
	call.command.cdw13 = to_le32((uint32_t)list);
	call.command.cdw14 = to_le32((uint32_t)(list >> 32));
	call.command.cdw15 = to_le32(count);
	return nvme_admin(controller, &call, error);
}

static int release(struct nvme_controller *controller, struct vn_error *error)
{
	int result = dma_region_close(&controller->host_memory_region, error);

	if (result)
		nvme_controller_fail(controller, error);
	dma_memory_free(&controller->host_memory);
	controller->state.host_memory = false;
	return result;
}

int nvme_give_host_memory(struct nvme_controller *controller, struct vn_error *error)
{
	struct dma_memory_spec spec =
		nvme_host_memory_spec(&controller->info, !controller->dma.space->limits.translates,
				      controller->numa_node);
	struct vn_error secondary;

	if (dma_memory_allocate(&controller->host_memory, &spec, error) ||
	    dma_region_open(&controller->host_memory_region, &controller->host_memory, 1,
			    &controller->dma, error) ||
	    enable(controller, error)) {
		release(controller, &secondary);
		return -1;
	}
	controller->state.host_memory = true;
	return 0;
}

int nvme_take_host_memory(struct nvme_controller *controller, struct vn_error *error)
{
	struct nvme_call call = switch_call(false);
	struct vn_error secondary;

	if (!controller->state.host_memory)
		return 0;
	if (!nvme_admin(controller, &call, error))
		return release(controller, error);
	nvme_controller_fail(controller, error);
	release(controller, &secondary);
	return -1;
}
