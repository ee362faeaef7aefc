/* The shape of a job's buffer pools. */
#include "plan.h"

#define LARGEST_POOL (1024 * GIB)
#define MOST_SLOTS (UINT64_C(1) << 28)
#define LARGEST_RUN GIB
/* With map_batch and no pool size: room enough that few batches wrap around. */
#define BATCH_SLOTS_PER_UNIT 4

static bool sends_and_receives(const struct job_plan *plan)
{
	return plan->does[KIND_READ] && (plan->does[KIND_WRITE] || plan->does[KIND_COMPARE]);
}

static int check_stride(const struct job_plan *plan, struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	const struct dma_pool_shape *pool = &plan->pool;
	unsigned long long stride = pool->stride, used = pool->buffer_offset + pool->buffer_bytes;
	bool maps_each = e->iommu_mode == MODE_STRICT || e->iommu_mode == MODE_LAZY;

	if (pool->buffer_offset % 4 || stride % 4)
		return vn_fail(error, EINVAL,
			       "NVMe buffers start on 4-byte boundaries. Make iomem_align and "
			       "dma_pool_stride multiples of 4.");
	if (stride < used)
		return vn_fail(
			error, EINVAL,
			"dma_pool_stride=%llu is less than the %llu bytes of a buffer. Raise it.",
			stride, used);
	if (maps_each && stride % SMALL_PAGE)
		return vn_fail(
			error, EINVAL,
			"with dma_pool_stride=%llu buffers share pages, which the IOMMU cannot "
			"keep apart. Use a multiple of 4k.",
			stride);
	if (e->map_batch && stride != align_up(used, SMALL_PAGE))
		return vn_fail(error, EINVAL,
			       "map_batch needs adjacent buffers, and dma_pool_stride=%llu leaves "
			       "gaps. Remove it.",
			       stride);
	return 0;
}

static int check_sharing(const struct thread_data *td, const struct job_plan *plan,
			 struct vn_error *error)
{
	const struct dma_pool_shape *pool = &plan->pool;
	const char *needs_own = NULL;

	if (td->o.verify != VERIFY_NONE)
		needs_own = "verify";
	else if (plan->does[KIND_WRITE] && td->o.refill_buffers)
		needs_own = "generated write data";
	else if (plan->options->map_batch)
		needs_own = "map_batch";
	else if (sends_and_receives(plan))
		needs_own = "mixing reads and writes";
	else if (plan->trim_ranges > 1)
		needs_own = "num_range";
	else if (!plan->options->pi_act)
		needs_own = "pi_act=0";
	if (!needs_own || !dma_pool_shares_slots(pool))
		return 0;
	return vn_fail(error, EINVAL,
		       "a pool of %u slots at iodepth=%u shares buffers, which %s cannot bear. "
		       "Raise dma_pool_size to %llu.",
		       pool->slots, pool->depth, needs_own,
		       (pool->depth + 1ULL) * pool->regions * pool->stride);
}

static int size_pool(struct job_plan *plan, struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	struct dma_pool_shape *pool = &plan->pool;
	uint64_t slots = pool->depth, bytes = e->dma_pool_size;

	if (e->map_batch) {
		pool->regions = sends_and_receives(plan) ? 2 : 1;
		slots *= (uint64_t)BATCH_SLOTS_PER_UNIT * pool->regions;
	} else if (bytes) {
		pool->regions = 1;
	}
	if (bytes)
		slots = bytes / pool->stride;
	else
		bytes = slots * smaller(pool->stride, LARGEST_POOL + 1);

	if (bytes > LARGEST_POOL || slots > MOST_SLOTS)
		return vn_fail(error, EINVAL,
			       "the pool is above the engine's limit of %s and 2^28 slots. "
			       "Lower dma_pool_size or dma_pool_stride.",
			       SIZE_TEXT(LARGEST_POOL));
	if (!slots)
		return vn_fail(error, EINVAL,
			       "dma_pool_size=%llu is less than one slot of %s. Raise it, or lower "
			       "dma_pool_stride.",
			       e->dma_pool_size, SIZE_TEXT(pool->stride));
	pool->slots = (uint32_t)slots;
	pool->memory.bytes = align_up(slots * pool->stride, pool->memory.page_size);
	return 0;
}

int plan_pool(const struct thread_data *td, struct job_plan *plan, struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	struct dma_pool_shape *pool = &plan->pool;
	bool physical = e->iommu_mode == MODE_NONE;
	uint64_t usual_page = physical ? 2 * MIB : SMALL_PAGE;

	*pool = (struct dma_pool_shape){
		.memory = { .page_size = e->dma_page_size ? e->dma_page_size : usual_page,
			    .numa_node = -1,
			    .physical = physical },
		.buffer_offset = td->o.mem_align,
		/* fio lists a trim's ranges in its buffer. */
		.buffer_bytes = larger(plan->largest_transfer,
				       plan->trim_ranges * sizeof(struct nvme_range)),
		.depth = td->o.iodepth,
		.random_order = e->dma_pool_random,
	};
	/* An alignment of whole pages is one that every slot already has. */
	pool->buffer_offset %= SMALL_PAGE;
	pool->stride = e->dma_pool_stride ?
			       e->dma_pool_stride :
			       align_up(pool->buffer_offset + pool->buffer_bytes, SMALL_PAGE);
	if (check_stride(plan, error) || size_pool(plan, error))
		return -1;
	if (e->map_batch)
		plan->dma.longest_run =
			(uint32_t)larger(smaller(smaller(td->o.iodepth_batch, pool->depth),
						 LARGEST_RUN / pool->stride),
					 1);
	return check_sharing(td, plan, error);
}

void plan_metadata_pool(struct job_plan *plan)
{
	struct dma_pool_shape *pool = &plan->metadata_pool;
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < plan->lane_count; i++) {
		const struct nvme_format *format = &plan->lanes[i].format;

		bytes = larger(bytes, plan->largest_transfer / format->block_bytes *
					      format->metadata_bytes);
	}
	if (!bytes)
		return;
	/* A metadata buffer must be contiguous, and so must not cross a physical page. */
	*pool = (struct dma_pool_shape){ .memory = plan->pool.memory,
					 .stride = power_of_two_up(larger(bytes, SMALL_PAGE)),
					 .buffer_bytes = bytes,
					 .slots = plan->pool.depth,
					 .depth = plan->pool.depth };
	pool->memory.page_size = pool->memory.physical ? 2 * MIB : SMALL_PAGE;
	pool->memory.bytes = align_up(pool->slots * pool->stride, pool->memory.page_size);

	plan->metadata_dma = plan->dma;
	plan->metadata_dma.longest_run = 1;
	if (plan->dma.aliases)
		plan->metadata_dma.policy = &dma_static;
}
