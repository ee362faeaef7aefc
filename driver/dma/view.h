/* How the device addresses the bytes of a buffer. */
#pragma once

#include "base/units.h"
#include "iommu/iova.h"

struct dma_view {
	/* The address of each page of 1 << page_shift bytes, or NULL if addresses are contiguous.
	 */
	const iova_t *pages;
	/* Where the buffer starts: an offset into those pages, or else its address. */
	uint64_t start;
	unsigned int page_shift;
};

static inline iova_t dma_view_address(const struct dma_view *view, uint64_t offset)
{
	offset += view->start;
	if (!view->pages)
		return offset;
	return view->pages[offset >> view->page_shift] +
	       (offset & ((UINT64_C(1) << view->page_shift) - 1));
}

static inline struct dma_view dma_view_from(struct dma_view view, uint64_t offset)
{
	view.start += offset;
	return view;
}
