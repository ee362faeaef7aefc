/* Zeroed, resident memory on pages of one size, which no forked child inherits. */
#pragma once

#include "base/error.h"
#include "dma/footprint.h"
#include "dma/addrs.h"
#include "dma/physical.h"

struct dma_memory_spec {
	uint64_t bytes; /* a multiple of page_size */
	uint64_t page_size;
	int numa_node; /* or -1 */
	bool physical; /* for a device that no IOMMU confines */
};

struct dma_memory {
	struct dma_memory_spec spec;
	char *host;
	struct physical_memory physical; /* if the spec asks for it */
};

/* On failure there is nothing to free. Freeing a zeroed struct does nothing. */
int dma_memory_allocate(struct dma_memory *memory, const struct dma_memory_spec *spec,
			struct vn_error *error);
void dma_memory_free(struct dma_memory *memory);

void dma_memory_footprint(const struct dma_memory_spec *spec, struct dma_footprint *footprint);
