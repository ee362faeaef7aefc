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

/* The two functions below call these for a buffer that their short cuts do not cover. */
void nvme_set_any_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
		      uint64_t bytes, const struct nvme_queue *queue, uint32_t id);
void nvme_set_any_prps(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
		       uint64_t bytes, const struct nvme_queue *queue, uint32_t id);

/* Both are for the command with this id, whose list they may use, and a `pointer` that is zeroed.
 */
static inline void nvme_set_sgl(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
				uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	if (likely(dma_addrs_contiguous(data, offset, bytes)))
		nvme_set_sgl_descriptor(pointer, dma_addrs_at(data, offset), bytes,
					NVME_SGL_DATA_BLOCK);
	else
		nvme_set_any_sgl(pointer, data, offset, bytes, queue, id);
}

/* The second entry is written only if it is needed, so the caller zeroes it. */
static inline void nvme_set_prps(le64 pointer[2], const struct dma_addrs *data, uint64_t offset,
				 uint64_t bytes, const struct nvme_queue *queue, uint32_t id)
{
	iova_t first = dma_addrs_at(data, offset);

	pointer[0] = to_le64(first);
	if (unlikely(first % SMALL_PAGE + bytes > SMALL_PAGE))
		nvme_set_any_prps(pointer, data, offset, bytes, queue, id);
}
