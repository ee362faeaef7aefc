/* Opens and closes one job's way to one namespace. */
#include "job.h"
#include "nvme/admin.h"

void lane_stop_job(struct lane *lane, struct vn_error *error)
{
	vn_error_name(error, lane->plan.probe->facts.address.name);
	job_stop(lane->job, error);
}

void lane_lock(struct lane *lane)
{
	if (!lane->shared)
		return;
	pthread_mutex_lock(&lane->channel->lock);
	lane->queue->sq_doorbells = lane->queue->cq_doorbells = 0;
}

static void count_doorbells(struct lane *lane)
{
	lane->counters.sq_doorbells += lane->queue->sq_doorbells;
	lane->counters.cq_doorbells += lane->queue->cq_doorbells;
}

void lane_unlock(struct lane *lane)
{
	if (!lane->shared)
		return;
	count_doorbells(lane);
	pthread_mutex_unlock(&lane->channel->lock);
}

/* A drive can be swapped or formatted between the checks and a later job. */
static int check_unchanged(const struct lane *lane, struct vn_error *error)
{
	struct nvme_controller *controller = lane->device->controller;
	const struct probe *probe = lane->plan.probe;
	struct nvme_namespace now;

	if (nvme_identify_namespace(controller, lane->plan.ns->id, &now, error))
		return -1;
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zeroed */
	if (!memcmp(&now, lane->plan.ns, sizeof(now)) &&
	    !strcmp(controller->info.serial, probe->info.serial) &&
	    controller->dma.space->backend == probe->backend &&
	    controller->facts.domain == probe->facts.domain)
		return 0;
	return vn_fail(
		error, ESTALE,
		"the drive, its binding or its format changed after fio started. Run fio again.");
}

static void enable_direct_path(struct lane *lane)
{
	struct job *job = lane->job;
	const struct lane_plan *plan = &lane->plan;

	lane->capacity = plan->format.blocks * plan->format.block_bytes;
	if (plan->splits || lane->shared || job->plan.does[KIND_COMPARE] ||
	    !nvme_format_is_plain(&plan->format))
		return;
	lane->block_mask = plan->format.block_bytes - 1;
	lane->block_shift = (unsigned int)__builtin_ctz(plan->format.block_bytes);
	lane->pool_view = dma_view_from(lane->mapper->resident, -(uintptr_t)job->pool.memory.host);
	for (int kind = KIND_READ; kind <= KIND_WRITE; kind++)
		if (plan->operations[kind].access)
			lane->direct_bytes[kind] = job->plan.largest_transfer;
	if (job->plan.lane_count == 1)
		job->only_queue = lane->queue;
}

/* Ends a job that sleeps, as fio's own signal handler does. It finds the cause when it wakes. */
static void wake_job(struct nvme_listener *listener, const struct vn_error *cause)
{
	struct thread_data *td = OWNER_OF(listener, struct lane, listener)->job->td;

	td_verror(td, cause->code, ENGINE_NAME);
	fio_mark_td_terminate(td);
}

static int acquire(struct lane *lane, struct vn_error *error)
{
	struct job *job = lane->job;
	unsigned int seats = job->plan.options->jobs_per_queue;

	lane->device = device_acquire(&lane->plan.probe->facts.address, job->plan.choice,
				      job->plan.timeout_ns, error);
	if (!lane->device ||
	    nvme_controller_add_listener(lane->device->controller, &lane->listener, error) ||
	    check_unchanged(lane, error))
		return -1;
	const struct dma_device *dma = &lane->device->controller->dma;

	lane->mapper = dma_mapper_open(&job->plan.dma, &job->pool, dma, error);
	if (!lane->mapper)
		return -1;
	lane->entry_size = lane->mapper->entry_size;
	if (lane->plan.format.metadata_bytes && job->metadata_pool.shape.slots) {
		lane->metadata_mapper =
			dma_mapper_open(&job->plan.metadata_dma, &job->metadata_pool, dma, error);
		if (!lane->metadata_mapper)
			return -1;
	}
	lane->channel = device_join_channel(lane->device, &lane->plan.queue, seats, error);
	if (!lane->channel)
		return -1;
	lane->queue = &lane->channel->queue;
	lane->shared = seats > 1;
	return 0;
}

int lane_open(struct lane *lane, struct job *job, const struct lane_plan *plan,
	      struct vn_error *error)
{
	*lane = (struct lane){ .job = job, .plan = *plan, .listener.failed = wake_job };
	if (acquire(lane, error)) {
		vn_error_name(error, plan->probe->facts.address.name);
		return -1;
	}
	enable_direct_path(lane);
	return 0;
}

/* The queue goes first, and the memory that its commands could name after it. */
void lane_close(struct lane *lane)
{
	struct dma_mapper *mappers[] = { lane->mapper, lane->metadata_mapper };
	struct vn_error error;

	if (!lane->device)
		return;
	if (nvme_controller_remove_listener(lane->device->controller, &lane->listener, &error))
		lane_stop_job(lane, &error);
	if (lane->channel) {
		if (!lane->shared)
			count_doorbells(lane);
		if (device_leave_channel(lane->device, lane->channel, &error))
			lane_stop_job(lane, &error);
	}
	for (size_t i = 0; i < COUNT_OF(mappers); i++)
		if (mappers[i] && dma_mapper_close(mappers[i], &lane->counters.dma, &error)) {
			/* The device may still reach memory that is about to be freed. */
			nvme_controller_fail(lane->device->controller, &error);
			lane_stop_job(lane, &error);
		}
	if (device_release(lane->device, &error))
		lane_stop_job(lane, &error);
}
