/*
 * The kernel merges pages into a larger IOMMU entry wherever one mapping covers an aligned
 * block of contiguous memory, and that would change what is measured. A block that two
 * mappings share cannot be merged, so a region is cut in the middle of each block.
 */
#include "dma/region.h"

#include <stdlib.h>
#include <unistd.h>

#include "dma/physical.h"

/* Mappings are limited, so larger pools of small pages are cut only where they must be. */
#define MAX_BLIND_CUTS 512

struct cuts {
	uint64_t block; /* the next larger entry size, or 0 if none fits in the memory */
	bool everywhere;
	iova_t *physical; /* otherwise each small page's address, if it can be read */
};

static struct cuts plan_cuts(const struct dma_memory_spec *spec, const struct iommu_limits *limits)
{
	uint64_t above =
		(limits->page_sizes ? limits->page_sizes : UINT64_MAX) & ~(2 * spec->page_size - 1);
	uint64_t block = above & -above;

	if (!block || block > spec->bytes)
		return (struct cuts){ .everywhere = true };
	return (struct cuts){ .block = block,
			      .everywhere = spec->page_size > base_page_size ||
					    spec->bytes / block <= MAX_BLIND_CUTS };
}

static iova_t *read_physical(const struct dma_memory *memory)
{
	uint64_t count = memory->spec.bytes / base_page_size;
	iova_t *addresses = malloc(count * sizeof(*addresses));

	if (addresses && physical_read_addresses(memory->host, base_page_size, count, addresses))
		return addresses;
	free(addresses);
	return NULL;
}

static bool must_cut(const struct cuts *cuts, uint64_t middle)
{
	if (!cuts->physical)
		return cuts->everywhere;
	const iova_t *page = &cuts->physical[middle / base_page_size];
	return page[0] % cuts->block == cuts->block / 2 && page[-1] + base_page_size == page[0];
}

/* Where the mapping that starts at `offset` ends, for memory that is mapped from `base`. */
static uint64_t next_cut(const struct cuts *cuts, iova_t base, uint64_t offset, uint64_t bytes)
{
	if (!cuts->block)
		return bytes;
	for (uint64_t start = align_up(base + offset, cuts->block) - base;
	     start + cuts->block <= bytes; start += cuts->block)
		if (must_cut(cuts, start + cuts->block / 2))
			return start + cuts->block / 2;
	return bytes;
}

static int map_copy(struct dma_region *region, const struct dma_memory *memory,
		    const struct cuts *cuts, iova_t base, struct vn_error *error)
{
	for (uint64_t offset = 0, end; offset < memory->spec.bytes; offset = end) {
		end = next_cut(cuts, base, offset, memory->spec.bytes);
		if (iommu_map(region->space, memory->host + offset, base + offset, end - offset,
			      IOMMU_DEVICE_READS_WRITES, error))
			return -1;
		region->mapped_bytes += end - offset;
	}
	return 0;
}

static int map_copies(struct dma_region *region, const struct dma_memory *memory, uint64_t copies,
		      struct vn_error *error)
{
	const struct dma_memory_spec *spec = &memory->spec;
	const struct iommu_limits *limits = &region->space->limits;
	struct cuts cuts = plan_cuts(spec, limits);
	int result = 0;

	region->addrs.start =
		iommu_reserve(region->space, copies * spec->bytes, spec->page_size, error);
	if (!region->addrs.start)
		return -1;
	region->iova_bytes = copies * spec->bytes;
	if (!cuts.everywhere)
		cuts.physical = read_physical(memory);
	if (limits->page_sizes & spec->page_size && (cuts.everywhere || cuts.physical))
		region->entry_size = spec->page_size;
	for (uint64_t copy = 0; !result && copy < copies; copy++)
		result = map_copy(region, memory, &cuts, region->addrs.start + copy * spec->bytes,
				  error);
	free(cuts.physical);
	return result;
}

int dma_region_open(struct dma_region *region, const struct dma_memory *memory, uint64_t copies,
		    const struct dma_device *device, struct vn_error *error)
{
	struct vn_error secondary;

	*region = (struct dma_region){ .space = device->space };
	if (!device->space->limits.translates) {
		region->addrs.pages = memory->physical.pages;
		region->addrs.page_shift = (unsigned int)__builtin_ctzll(memory->spec.page_size);
		region->held_path = physical_hold_for(&memory->physical, memory->spec.page_size,
						      &device->address, error);
		return region->held_path ? 0 : -1;
	}
	if (!map_copies(region, memory, copies, error))
		return 0;
	dma_region_close(region, &secondary);
	return -1;
}

int dma_region_close(struct dma_region *region, struct vn_error *error)
{
	int result = 0;

	if (region->held_path)
		unlink(region->held_path);
	free(region->held_path);
	if (region->mapped_bytes)
		result = iommu_unmap(region->space, region->addrs.start, region->iova_bytes,
				     region->mapped_bytes, error);
	if (region->iova_bytes && !result)
		iommu_unreserve(region->space, region->addrs.start, region->iova_bytes);
	*region = (struct dma_region){ 0 };
	return result;
}

int dma_region_footprint(const struct dma_memory_spec *spec, uint64_t copies,
			 const struct iommu_limits *limits, struct dma_footprint *footprint,
			 struct vn_error *error)
{
	if (!limits->translates)
		return 0;
	if (limits->page_sizes && !(limits->page_sizes & spec->page_size))
		return vn_fail(error, ENOTSUP,
			       "this IOMMU has no %s entries, or the kernel has turned them off. "
			       "Choose another dma_page_size.",
			       SIZE_TEXT(spec->page_size));

	struct cuts cuts = plan_cuts(spec, limits);
	footprint->mappings +=
		copies * (1 + (cuts.block && cuts.everywhere ? spec->bytes / cuts.block : 0));
	footprint->pinned_bytes += copies * spec->bytes;
	/* With the most that alignment can waste. */
	footprint->iova_bytes += copies * spec->bytes + spec->page_size - base_page_size;
	return 0;
}
