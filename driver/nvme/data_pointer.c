#include "nvme/data_pointer.h"

#define PRPS_PER_PAGE (SMALL_PAGE / sizeof(le64))
#define SGL_DESCRIPTOR_BYTES 16

uint32_t nvme_prp_list_bytes(uint64_t bytes)
{
	/* The command holds the first page, which may have hardly any of the data. */
	uint64_t entries = divide_up(bytes, SMALL_PAGE);

	if (entries <= 1)
		return 0;
	if (entries <= PRPS_PER_PAGE)
		return (uint32_t)power_of_two_up(entries * sizeof(le64));
	return (uint32_t)(divide_up(entries - 1, PRPS_PER_PAGE - 1) * SMALL_PAGE);
}

uint32_t nvme_sgl_list_bytes(uint64_t bytes)
{
	uint64_t descriptors = smaller(divide_up(bytes, SMALL_PAGE) + 1, NVME_MAX_SGL_DESCRIPTORS);

	return (uint32_t)power_of_two_up(descriptors * SGL_DESCRIPTOR_BYTES);
}

iova_t nvme_write_prp_list(const struct dma_addrs *data, uint64_t offset, uint64_t end,
			   const struct nvme_list *list)
{
	le64 *entries = list->host;

	for (uint64_t index = 0; offset < end; offset += SMALL_PAGE, index++) {
		/* A list page's last entry points to the next list page, if more than one entry is
		 * left. */
		if (unlikely(index % PRPS_PER_PAGE == PRPS_PER_PAGE - 1) &&
		    offset + SMALL_PAGE < end) {
			entries[index] =
				to_le64(dma_addrs_at(&list->addrs, (index + 1) * sizeof(le64)));
			index++;
		}
		entries[index] = to_le64(dma_addrs_at(data, offset));
	}
	return dma_addrs_at(&list->addrs, 0);
}

/* How many of `bytes` at `offset` have consecutive addresses. */
static uint64_t contiguous_bytes(const struct dma_addrs *data, uint64_t offset, uint64_t bytes)
{
	if (!data->pages)
		return bytes;
	uint64_t page = UINT64_C(1) << data->page_shift;
	uint64_t run = page - (data->start + offset) % page;
	iova_t first = dma_addrs_at(data, offset);

	while (run < bytes && dma_addrs_at(data, offset + run) == first + run)
		run += page;
	return smaller(run, bytes);
}

void nvme_write_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset, uint64_t bytes,
		    const struct nvme_list *list)
{
	le64 *descriptors = list->host;
	uint64_t count = 0;

	if (contiguous_bytes(data, offset, bytes) == bytes) {
		nvme_set_sgl_descriptor(pointer, dma_addrs_at(data, offset), bytes,
					NVME_SGL_DATA_BLOCK);
		return;
	}
	for (uint64_t end = offset + bytes, run; offset < end; offset += run, count++) {
		run = contiguous_bytes(data, offset, end - offset);
		nvme_set_sgl_descriptor(&descriptors[2 * count], dma_addrs_at(data, offset), run,
					NVME_SGL_DATA_BLOCK);
	}
	nvme_set_sgl_descriptor(pointer, dma_addrs_at(&list->addrs, 0),
				count * SGL_DESCRIPTOR_BYTES, NVME_SGL_LAST_SEGMENT);
}
