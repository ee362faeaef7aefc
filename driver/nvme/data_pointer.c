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
	uint64_t descriptors = smaller(divide_up(bytes, SMALL_PAGE) + 1, NVME_MOST_SGL_DESCRIPTORS);

	return (uint32_t)power_of_two_up(descriptors * SGL_DESCRIPTOR_BYTES);
}

iova_t nvme_write_prp_list(const struct dma_view *data, uint64_t offset, uint64_t end,
			   const struct nvme_list *list)
{
	le64 *entries = list->host;

	for (uint64_t index = 0; offset < end; offset += SMALL_PAGE, index++) {
		/* A page's last entry leads to the next page, unless it is the last of all. */
		if (RARELY(index % PRPS_PER_PAGE == PRPS_PER_PAGE - 1) &&
		    offset + SMALL_PAGE < end) {
			entries[index] =
				to_le64(dma_view_address(&list->view, (index + 1) * sizeof(le64)));
			index++;
		}
		entries[index] = to_le64(dma_view_address(data, offset));
	}
	return dma_view_address(&list->view, 0);
}

static void set_descriptor(le64 descriptor[2], iova_t address, uint64_t bytes, uint64_t type)
{
	descriptor[0] = to_le64(address);
	descriptor[1] = to_le64(bytes | type << 56);
}

/* How many of `bytes` at `offset` have consecutive addresses. */
static uint64_t contiguous_bytes(const struct dma_view *data, uint64_t offset, uint64_t bytes)
{
	if (!data->pages)
		return bytes;
	uint64_t page = UINT64_C(1) << data->page_shift;
	uint64_t run = page - (data->start + offset) % page;
	iova_t first = dma_view_address(data, offset);

	while (run < bytes && dma_view_address(data, offset + run) == first + run)
		run += page;
	return smaller(run, bytes);
}

void nvme_set_sgl(le64 pointer[2], const struct dma_view *data, uint64_t offset, uint64_t bytes,
		  const struct nvme_list *list)
{
	le64 *descriptors = list->host;
	uint64_t count = 0;

	if (contiguous_bytes(data, offset, bytes) == bytes) {
		set_descriptor(pointer, dma_view_address(data, offset), bytes, NVME_SGL_DATA_BLOCK);
		return;
	}
	for (uint64_t end = offset + bytes, run; offset < end; offset += run, count++) {
		run = contiguous_bytes(data, offset, end - offset);
		set_descriptor(&descriptors[2 * count], dma_view_address(data, offset), run,
			       NVME_SGL_DATA_BLOCK);
	}
	set_descriptor(pointer, dma_view_address(&list->view, 0), count * SGL_DESCRIPTOR_BYTES,
		       NVME_SGL_LAST_SEGMENT);
}
