/* Describes a buffer to the controller, with PRPs (Base 4.1.1) or an SGL (Base 4.1.2). */
#pragma once

#include "nvme/queue.h"

/* An SGL here is one segment, and a segment is at most a page. */
#define NVME_MAX_SGL_DESCRIPTORS 256

/* The list space that a transfer needs, at any offset into a page. */
uint32_t nvme_prp_list_bytes(uint64_t bytes);
uint32_t nvme_sgl_list_bytes(uint64_t bytes);

/* Lists every page of `data` from `offset` on, and returns the list's address. */
iova_t nvme_write_prp_list(const struct dma_addrs *data, uint64_t offset, uint64_t end,
			   const struct nvme_list *list);

/* Describes any buffer, through the list if it is not contiguous. */
void nvme_write_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset, uint64_t bytes,
		    const struct nvme_list *list);

static inline void nvme_set_sgl_descriptor(le64 descriptor[2], iova_t address, uint64_t bytes,
					   uint64_t type)
{
	descriptor[0] = to_le64(address);
	descriptor[1] = to_le64(bytes | type << 56);
}

static inline void nvme_set_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
				uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	if (data->pages) {
		struct nvme_list list = nvme_queue_list(queue, id);

		nvme_write_sgl(pointer, data, offset, bytes, &list);
	} else {
		nvme_set_sgl_descriptor(pointer, data->start + offset, bytes, NVME_SGL_DATA_BLOCK);
	}
}

/* For the command with this id, whose list it uses beyond two pages. */
static inline void nvme_set_prps(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
				 uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	iova_t first = dma_addrs_at(data, offset), second = 0;
	uint64_t in_first = SMALL_PAGE - first % SMALL_PAGE;

	if (bytes > in_first + SMALL_PAGE) {
		struct nvme_list list = nvme_queue_list(queue, id);

		second = nvme_write_prp_list(data, offset + in_first, offset + bytes, &list);
	} else if (bytes > in_first) {
		second = dma_addrs_at(data, offset + in_first);
	}
	pointer[0] = to_le64(first);
	pointer[1] = to_le64(second);
}
