/* What buffers and mappings will take, worked out without allocating anything. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct dma_footprint {
	/* Of the machine. */
	uint64_t small_bytes, pages_2m, pages_1g;
	uint64_t pages_pmd; /* of pmd_page_size(), where that is not 2 MiB */
	uint64_t pinned_bytes;
	/* Of one address space. */
	uint64_t mappings, iova_bytes;
	/* Of its shared flush queue, which counts once however many jobs use it. */
	uint64_t shared_mappings, shared_pinned_bytes;
};

void dma_footprint_add(struct dma_footprint *total, const struct dma_footprint *more);

/* Checks free memory and huge pages, on one NUMA node or, with -1, on the whole machine. */
int dma_check_memory(const struct dma_footprint *footprint, int numa_node, struct vn_error *error);

int dma_check_memlock(uint64_t pinned_bytes, struct vn_error *error);

/* Explains a shortage of huge pages, with the command that ends it. */
int dma_fail_huge_pages(uint64_t page_size, uint64_t wanted, int numa_node, struct vn_error *error);
