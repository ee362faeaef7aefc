#include "budget.h"

#include <inttypes.h>

#include "nvme/zones.h"

/* One job's use of one namespace. */
struct use {
	const struct planned_job *job;
	const struct lane_plan *lane;
	/* What it adds to its address space and to the machine. */
	struct dma_needs needs;
};

static bool same_device(const struct use *a, const struct use *b)
{
	return pci_address_equal(&a->lane->probe->facts.address, &b->lane->probe->facts.address);
}

static bool same_space(const struct use *a, const struct use *b)
{
	int group = a->lane->probe->facts.group;

	return same_device(a, b) || (group >= 0 && group == b->lane->probe->facts.group);
}

static bool same_node(const struct use *a, const struct use *b)
{
	return a->job->plan.pool.memory.numa_node == b->job->plan.pool.memory.numa_node;
}

static bool same_kind_of_queue(const struct use *a, const struct use *b)
{
	return same_device(a, b) &&
	       a->job->plan.options->jobs_per_queue == b->job->plan.options->jobs_per_queue &&
	       !memcmp(&a->lane->queue, &b->lane->queue, sizeof(a->lane->queue));
}

static bool manages_zones(const struct use *use)
{
	return use->lane->ns->zone_blocks && use->job->td->o.zone_mode == ZONE_MODE_ZBD;
}

static bool same_zone_queue(const struct use *a, const struct use *b)
{
	return same_device(a, b) && manages_zones(b);
}

typedef bool relation(const struct use *, const struct use *);

static unsigned int count_before(const struct use *uses, const struct use *use, relation *related)
{
	unsigned int count = 0;

	for (const struct use *other = uses; other < use; other++)
		count += related(use, other);
	return count;
}

static bool opens_queue(const struct use *uses, const struct use *use)
{
	unsigned int seats = use->job->plan.options->jobs_per_queue;

	return seats == 1 || !(count_before(uses, use, same_kind_of_queue) % seats);
}

static bool opens_zone_queue(const struct use *uses, const struct use *use)
{
	return manages_zones(use) && !count_before(uses, use, same_zone_queue);
}

static int add_queue(struct use *use, const struct nvme_queue_shape *shape, struct vn_error *error)
{
	const struct iommu_limits *limits = &use->lane->probe->limits;
	struct dma_memory_spec spec = nvme_queue_memory(shape, !limits->translates, -1);

	dma_memory_needs(&spec, &use->needs);
	return dma_region_needs(&spec, 1, limits, &use->needs, error);
}

static int add_pool(struct use *use, const struct dma_settings *settings,
		    const struct dma_pool_shape *pool, struct vn_error *error)
{
	if (!pool->slots)
		return 0;
	if (use->lane == use->job->plan.lanes)
		dma_memory_needs(&pool->memory, &use->needs);
	return settings->policy->needs(settings, pool, &use->lane->probe->limits, &use->needs,
				       error);
}

static int measure(const struct use *uses, struct use *use, struct vn_error *error)
{
	const struct job_plan *plan = &use->job->plan;
	struct nvme_queue_shape zone_queue = nvme_zone_queue_shape(&use->lane->probe->info);

	if ((!count_before(uses, use, same_device) && add_queue(use, &nvme_control_shape, error)) ||
	    (opens_queue(uses, use) && add_queue(use, &use->lane->queue, error)) ||
	    (opens_zone_queue(uses, use) && add_queue(use, &zone_queue, error)))
		return -1;
	if (add_pool(use, &plan->dma, &plan->pool, error))
		return -1;
	return add_pool(use, &plan->metadata_dma, &plan->metadata_pool, error);
}

static int check_queues(const struct use *uses, const struct use *end, const struct use *device,
			struct vn_error *error)
{
	unsigned int wanted = 0, offered = device->lane->probe->info.io_queues;

	for (const struct use *use = device; use < end; use++)
		if (same_device(device, use))
			wanted += opens_queue(uses, use) + opens_zone_queue(uses, use);
	if (wanted <= offered)
		return 0;
	return vn_fail(error, EBUSY,
		       "the jobs need %u I/O queues at once, and the controller has %u. Lower "
		       "numjobs, separate the jobs with stonewall, or set jobs_per_queue.",
		       wanted, offered);
}

static int check_neighbours(const struct use *first, const struct use *end, struct vn_error *error)
{
	const struct probe *probe = first->lane->probe;
	const struct dma_settings *shared = NULL;

	for (const struct use *use = first; use < end; use++) {
		const struct dma_settings *dma = &use->job->plan.dma;

		if (!same_space(first, use))
			continue;
		if (use->lane->probe->backend != probe->backend)
			return vn_fail(
				error, EINVAL,
				"jobs use IOMMU group %d through both %s and %s at once. Give "
				"them one iommu_backend, or separate them with stonewall.",
				probe->facts.group, probe->backend->name,
				use->lane->probe->backend->name);
		if (!dma->lazy_shared)
			continue;
		if (shared && (dma->lazy_batch != shared->lazy_batch ||
			       dma->lazy_timeout_ns != shared->lazy_timeout_ns))
			return vn_fail(error, EINVAL,
				       "jobs with lazy_queue=shared give it different bounds. Give "
				       "them the same lazy_batch and lazy_timeout.");
		shared = dma;
	}
	return 0;
}

static struct dma_needs sum(const struct use *first, const struct use *end, relation *related)
{
	struct dma_needs total = { 0 };

	for (const struct use *use = first; use < end; use++)
		if (related(first, use))
			dma_needs_add(&total, &use->needs);
	return total;
}

/* Adds the space's needs to the machine's. */
static int check_space(const struct use *first, const struct use *end, struct dma_needs *machine,
		       struct vn_error *error)
{
	const struct iommu_limits *limits = &first->lane->probe->limits;
	struct dma_needs needs = sum(first, end, same_space);

	needs.mappings += needs.shared_mappings;
	needs.pinned_bytes += needs.shared_pinned_bytes;
	dma_needs_add(machine, &needs);
	if (check_neighbours(first, end, error))
		return -1;
	if (needs.mappings > limits->mappings)
		return vn_fail(error, ENOSPC,
			       "too few mappings: the jobs need %" PRIu64
			       ", and VFIO allows %" PRIu64
			       ". Raise /sys/module/vfio_iommu_type1/parameters/dma_entry_limit, "
			       "or lower iodepth, lazy_batch or dma_aliases.",
			       needs.mappings, limits->mappings);
	if (needs.iova_bytes > limits->iova_bytes)
		return vn_fail(error, ENOSPC,
			       "too little IOVA space: the jobs need %s, and the IOMMU has %s. "
			       "Lower dma_pool_size, dma_aliases or lazy_batch.",
			       SIZE_TEXT(needs.iova_bytes), SIZE_TEXT(limits->iova_bytes));
	return 0;
}

static int check_node(const struct use *first, const struct use *end, struct vn_error *error)
{
	struct dma_needs needs = sum(first, end, same_node);

	return dma_check_memory(&needs, first->job->plan.pool.memory.numa_node, error);
}

/* On failure `*culprit` is the use to name. */
static int check_all(struct use *uses, const struct use *end, const struct use **culprit,
		     struct vn_error *error)
{
	struct dma_needs machine = { 0 };

	for (struct use *use = uses; use < end; use++) {
		*culprit = use;
		if (measure(uses, use, error))
			return -1;
	}
	for (const struct use *use = uses; use < end; use++) {
		*culprit = use;
		if ((!count_before(uses, use, same_device) &&
		     check_queues(uses, end, use, error)) ||
		    (!count_before(uses, use, same_space) &&
		     check_space(use, end, &machine, error)) ||
		    (!count_before(uses, use, same_node) && check_node(use, end, error)))
			return -1;
	}
	*culprit = uses;
	if (dma_check_memory(&machine, -1, error))
		return -1;
	return dma_check_memlock(machine.pinned_bytes, error);
}

int budget_check(const struct planned_job *jobs, unsigned int count, struct vn_error *error)
{
	const struct use *culprit = NULL;
	size_t total = 0;

	for (unsigned int i = 0; i < count; i++)
		total += jobs[i].plan.lane_count;
	if (!total)
		return 0;
	struct use *uses = calloc(total, sizeof(*uses)), *end = uses;
	if (!uses)
		return vn_out_of_memory(error);
	for (unsigned int i = 0; i < count; i++)
		for (unsigned int lane = 0; lane < jobs[i].plan.lane_count; lane++)
			*end++ = (struct use){ .job = &jobs[i], .lane = &jobs[i].plan.lanes[lane] };

	int result = check_all(uses, end, &culprit, error);
	if (result)
		vn_error_name(error, culprit->lane->probe->facts.address.name);
	free(uses);
	return result;
}
