/* The whole pool, always: mapped once behind an IOMMU, or by physical address without one. */
#include "dma/policy.h"

struct resident {
	struct dma_mapper mapper;
	struct dma_region region;
};

static int resident_needs(const struct dma_settings *settings, const struct dma_pool_shape *shape,
			  const struct iommu_limits *limits, struct dma_needs *needs,
			  struct vn_error *error)
{
	(void)settings;
	return dma_region_needs(&shape->memory, 1, limits, needs, error);
}

static int resident_open(struct dma_mapper *mapper, struct vn_error *error)
{
	struct dma_region *region = &((struct resident *)mapper)->region;

	if (dma_region_open(region, &mapper->pool->memory, 1, &mapper->device, error))
		return -1;
	mapper->resident = region->view;
	mapper->entry_size = region->entry_size;
	return 0;
}

static int resident_close(struct dma_mapper *mapper, struct vn_error *error)
{
	return dma_region_close(&((struct resident *)mapper)->region, error);
}

#define RESIDENT_POLICY(mode)                                                                    \
	{                                                                                        \
		.name = (mode), .state_bytes = sizeof(struct resident), .needs = resident_needs, \
		.open = resident_open, .close = resident_close,                                  \
	}

const struct dma_policy dma_static = RESIDENT_POLICY("static");
const struct dma_policy dma_none = RESIDENT_POLICY("none");
