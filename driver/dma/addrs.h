/* How the device addresses the bytes of a buffer. */
#pragma once

#include "base/units.h"
#include "iommu/iova.h"

struct dma_addrs {
	/* The address of each page of 1 << page_shift bytes, or NULL if they are contiguous. */
	const iova_t *pages;
	/* Where the buffer starts: an offset into those pages, or else its address. */
	uint64_t start;
	unsigned int page_shift;
};

static inline iova_t dma_addrs_at(const struct dma_addrs *addrs, uint64_t offset)
{
	offset += addrs->start;
	if (!addrs->pages)
		return offset;
	return addrs->pages[offset >> addrs->page_shift] +
	       (offset & ((UINT64_C(1) << addrs->page_shift) - 1));
}

/* True if the bytes are sure to have consecutive addresses. Adjacent pages are not looked for. */
static inline bool dma_addrs_contiguous(const struct dma_addrs *addrs, uint64_t offset,
					uint64_t bytes)
{
	offset += addrs->start;
	return !addrs->pages || !((offset ^ (offset + bytes - 1)) >> addrs->page_shift);
}

static inline struct dma_addrs dma_addrs_from(struct dma_addrs addrs, uint64_t offset)
{
	addrs.start += offset;
	return addrs;
}
