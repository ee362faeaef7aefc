/* A job's life, from fio's init hook to its cleanup hook. */
#include "job.h"

#include "message.h"
#include "preflight.h"
#include "stats.h"
#include "turns.h"

void job_stop(struct job *job, const struct vn_error *error)
{
	if (!job->failure.code)
		job->failure = *error;
	/* Its lane may be dead, which only the general path knows. */
	job->only_queue = NULL;
	message_fail_job(job->td, error);
	/* continue_on_error must not carry the job past this. */
	fio_mark_td_terminate(job->td);
}

static int allocate(struct job *job, struct vn_error *error)
{
	const struct job_plan *plan = &job->plan;
	unsigned int depth = plan->pool.depth;

	job->ready_mask = (unsigned int)power_of_two_up(depth) - 1;
	job->ready = cache_aligned_alloc((job->ready_mask + 1) * sizeof(struct io_u *));
	job->queued = cache_aligned_alloc(depth * sizeof(struct io_u *));
	job->requests = cache_aligned_alloc(depth * sizeof(*job->requests));
	job->lanes = cache_aligned_alloc(plan->lane_count * sizeof(*job->lanes));
	job->until_doorbell = plan->ios_per_doorbell;
	job->lanes_end = job->next_lane = job->lanes;
	if (!job->ready || !job->queued || !job->requests || !job->lanes)
		return vn_out_of_memory(error);
	if (dma_pool_create(&job->pool, &plan->pool, job->td->rand_seeds[FIO_RAND_BLOCK_OFF],
			    error))
		return -1;
	if (!plan->metadata_pool.slots)
		return 0;
	return dma_pool_create(&job->metadata_pool, &plan->metadata_pool, 0, error);
}

static int attach_files(struct job *job, struct vn_error *error)
{
	for (unsigned int i = 0; i < job->td->files_index; i++) {
		struct fio_file *file = job->td->files[i];
		int index = plan_find_lane(&job->plan, file->file_name);

		if (index < 0)
			return vn_fail(
				error, EINVAL,
				"\"%.200s\" in the log is not a target of the job. Set replay_redirect.",
				file->file_name);
		preflight_describe_file(file, &job->plan.lanes[index]);
		FILE_SET_ENG_DATA(file, &job->lanes[index]);
	}
	return 0;
}

static int start(struct job *job, struct vn_error *error)
{
	if (!job->td->o.use_thread)
		return vn_fail(error, EINVAL, "the engine's jobs are threads. Remove thread=0.");
	if (plan_job(job->td, true, &job->plan, error) || allocate(job, error))
		return -1;
	for (unsigned int i = 0; i < job->plan.lane_count; i++)
		if (lane_open(job->lanes_end++, job, &job->plan.lanes[i], error))
			return -1;
	service_avoid_my_cpus();
	return attach_files(job, error);
}

static void destroy(struct job *job, bool ran)
{
	struct vn_error error;

	if (ran)
		complete_drain(job);
	for (struct lane *lane = job->lanes; lane < job->lanes_end; lane++)
		lane_close(lane);
	if (ran && stats_write(job, &error))
		job_stop(job, &error);
	/* A tolerated error after the failure would have cleared it. */
	if (job->failure.code)
		td_verror(job->td, job->failure.code, ENGINE_NAME);
	dma_pool_destroy(&job->pool);
	dma_pool_destroy(&job->metadata_pool);
	plan_free(&job->plan);
	free(job->lanes);
	free(job->requests);
	free(job->queued);
	free(job->ready);
	free(job);
}

int job_init(struct thread_data *td)
{
	struct vn_error error;

	if (td->o.use_thread && preflight_prepare(td))
		return 1;
	struct job *job = cache_aligned_alloc(sizeof(*job));
	if (!job) {
		(void)vn_out_of_memory(&error);
		return message_fail_job(td, &error);
	}
	job->td = td;
	if (start(job, &error)) {
		job_stop(job, &error);
		destroy(job, false);
		return 1;
	}
	td->io_ops_data = job;
	return 0;
}

int job_unit_init(struct thread_data *td, struct io_u *unit)
{
	struct job *job = td->io_ops_data;
	struct request *request = &job->requests[job->request_count];

	request->unit = unit;
	request->data.unit = request->metadata.unit = request->metadata.slot = job->request_count++;
	unit->engine_data = request;
	return 0;
}

/* The lanes stay open from init to cleanup, however often fio opens its files. */
int job_open_file(struct thread_data *td, struct fio_file *file)
{
	(void)td;
	return FILE_ENG_DATA(file) ? 0 : 1;
}

int job_close_file(struct thread_data *td, struct fio_file *file)
{
	(void)td;
	(void)file;
	return 0;
}

void job_set_paused(struct thread_data *td, bool paused)
{
	struct job *job = td->io_ops_data;

	for (struct lane *lane = job->lanes; lane < job->lanes_end; lane++) {
		dma_set_paused(lane->mapper, paused);
		dma_set_paused(lane->metadata_mapper, paused);
	}
}

void job_cleanup(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (job)
		destroy(job, true);
	td->io_ops_data = NULL;
}
