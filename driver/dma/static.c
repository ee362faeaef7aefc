/* The whole pool, always: mapped once behind an IOMMU, or by physical address without one. */
#include "dma/aliased.h"

struct resident {
	struct dma_mapper mapper;
	struct dma_region region;
};

static int resident_footprint(const struct dma_settings *settings,
			      const struct dma_pool_shape *shape, const struct iommu_limits *limits,
			      struct dma_footprint *footprint, struct vn_error *error)
{
	(void)settings;
	return dma_region_footprint(&shape->memory, 1, limits, footprint, error);
}

static int resident_open(struct dma_mapper *mapper, struct vn_error *error)
{
	struct dma_region *region = &((struct resident *)mapper)->region;

	if (dma_region_open(region, &mapper->pool->memory, 1, &mapper->device, error))
		return -1;
	mapper->resident = region->addrs;
	mapper->entry_size = region->entry_size;
	return 0;
}

static int resident_close(struct dma_mapper *mapper, struct vn_error *error)
{
	return dma_region_close(&((struct resident *)mapper)->region, error);
}

const struct dma_policy dma_static = {
	.name = "static",
	.help = "Map the pool once",
	.capabilities = DMA_ALIASES,
	.aliased = &dma_aliased,
	.state_bytes = sizeof(struct resident),
	.footprint = resident_footprint,
	.open = resident_open,
	.close = resident_close,
};

const struct dma_policy dma_none = {
	.name = "none",
	.help = "Use physical addresses",
	.capabilities = DMA_PHYSICAL,
	.state_bytes = sizeof(struct resident),
	.footprint = resident_footprint,
	.open = resident_open,
	.close = resident_close,
};
