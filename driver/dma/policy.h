/* A mapping policy decides when, and at which address, a device can reach a pool's buffers. */
#pragma once

#include "dma/pool.h"
#include "dma/region.h"

struct dma_buffer {
	/* Set by the caller. */
	char *host;
	uint32_t bytes;
	uint32_t unit; /* below the pool's depth, and unique among the buffers in use */
	uint32_t slot;
	enum iommu_access access;
	struct dma_buffer *next; /* the policy may relink it */
	/* Set by the policy. */
	struct dma_view view;
	struct dma_mapping *mapping;
};

struct dma_settings {
	const struct dma_policy *policy;
	uint32_t longest_run; /* the most adjacent buffers in one mapping */
	uint32_t aliases;
	uint32_t lazy_batch;
	uint64_t lazy_timeout_ns;
	bool lazy_shared, lazy_reuse;
};

struct dma_counters {
	uint64_t maps, map_ns, unmaps, unmap_ns, copy_ns, max_stale_ns;
};

/* One policy at work on one pool for one device. The policy's own state follows it. */
struct dma_mapper {
	struct dma_settings settings;
	const struct dma_pool *pool;
	struct dma_device device;
	struct dma_view resident; /* of the whole pool, if the policy has no `map` */
	uint64_t entry_size;	  /* of the IOMMU's entries for buffers, or 0 if unknown */
	struct dma_counters counters;
};

struct dma_policy {
	const char *name;
	size_t state_bytes;
	/* Adds what `open` will take, or says why it cannot work. */
	int (*needs)(const struct dma_settings *settings, const struct dma_pool_shape *shape,
		     const struct iommu_limits *limits, struct dma_needs *needs,
		     struct vn_error *error);
	int (*open)(struct dma_mapper *mapper, struct vn_error *error);
	/* Also called after a failed `open`. */
	int (*close)(struct dma_mapper *mapper, struct vn_error *error);
	/* Sets each listed buffer's view. After a failure use none, but release them all. */
	int (*map)(struct dma_mapper *mapper, struct dma_buffer *list, struct vn_error *error);
	/*
	 * Takes a buffer that the device is done with, and lists those that may now go back to
	 * their owner: usually that one. It sets the list also when it fails.
	 */
	int (*release)(struct dma_mapper *mapper, struct dma_buffer *buffer,
		       struct dma_buffer **freed, struct vn_error *error);
	/* While paused, an idle mapper does nothing in the background, and its timeouts stand
	 * still. */
	void (*set_paused)(struct dma_mapper *mapper, bool paused);
};

extern const struct dma_policy dma_static, dma_none, dma_aliased, dma_strict, dma_lazy, dma_bounce;

/* Returns NULL on failure. */
struct dma_mapper *dma_mapper_open(const struct dma_settings *settings, const struct dma_pool *pool,
				   const struct dma_device *device, struct vn_error *error);

/* Takes all access away, adds the mapper's counters to `total`, and frees it. */
int dma_mapper_close(struct dma_mapper *mapper, struct dma_counters *total, struct vn_error *error);

static inline int dma_map(struct dma_mapper *mapper, struct dma_buffer *list,
			  struct vn_error *error)
{
	if (mapper->settings.policy->map)
		return mapper->settings.policy->map(mapper, list, error);
	for (struct dma_buffer *buffer = list; buffer; buffer = buffer->next)
		buffer->view = dma_view_from(mapper->resident,
					     (uint64_t)(buffer->host - mapper->pool->memory.host));
	return 0;
}

/* `mapper` may be NULL. */
static inline void dma_set_paused(struct dma_mapper *mapper, bool paused)
{
	if (mapper && mapper->settings.policy->set_paused)
		mapper->settings.policy->set_paused(mapper, paused);
}

static inline int dma_release(struct dma_mapper *mapper, struct dma_buffer *buffer,
			      struct dma_buffer **freed, struct vn_error *error)
{
	buffer->next = NULL;
	*freed = buffer;
	if (!mapper->settings.policy->release)
		return 0;
	return mapper->settings.policy->release(mapper, buffer, freed, error);
}
