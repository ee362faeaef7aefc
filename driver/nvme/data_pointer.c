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

/* Lists consecutive pages, four at a time, which the compiler turns into vector stores. */
static void count_up(le64 *entries, iova_t address, uint64_t count)
{
	typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
	pair low = { address, address + SMALL_PAGE }, high = low + 2 * SMALL_PAGE;
	le64 *end = entries + count;

	static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "the pairs are stored as they are");
	for (; end - entries >= 4; entries += 4, low += 4 * SMALL_PAGE, high += 4 * SMALL_PAGE) {
		*(pair *)entries = low;
		*(pair *)(entries + 2) = high;
	}
	for (address = low[0]; entries < end; address += SMALL_PAGE)
		*entries++ = to_le64(address);
}

iova_t nvme_write_prp_list(const struct dma_addrs *data, uint64_t offset, uint64_t end,
			   const struct nvme_list *list)
{
	le64 *entries = list->host;

	if (end - offset <= PRPS_PER_PAGE * SMALL_PAGE &&
	    dma_addrs_contiguous(data, offset, end - offset)) {
		count_up(entries, dma_addrs_at(data, offset), divide_up(end - offset, SMALL_PAGE));
		return dma_addrs_at(&list->addrs, 0);
	}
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

void nvme_set_any_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
		      uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	struct nvme_list list = nvme_queue_list(queue, id);

	nvme_write_sgl(pointer, data, offset, bytes, &list);
}

void nvme_set_any_prps(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
		       uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	uint64_t in_first = SMALL_PAGE - le64toh(pointer[0].raw) % SMALL_PAGE;

	if (bytes > in_first + SMALL_PAGE) {
		struct nvme_list list = nvme_queue_list(queue, id);

		pointer[1] = to_le64(
			nvme_write_prp_list(data, offset + in_first, offset + bytes, &list));
	} else {
		pointer[1] = to_le64(dma_addrs_at(data, offset + in_first));
	}
}
