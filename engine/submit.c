/* From fio's queue hook to the submission ring. All of it counts in fio's slat. */
#include "job.h"

/* Whether it is a read or write that needs no more checks, and one plain command. */
static inline bool is_direct(const struct lane *lane, const struct io_u *unit)
{
	unsigned int kind = unit->ddir;
	uint64_t offset = unit->offset, bytes = unit->xfer_buflen;

	return kind <= KIND_WRITE && bytes - 1 < lane->direct_bytes[kind] &&
	       !((offset | bytes) & lane->block_mask) && offset < lane->capacity &&
	       offset + bytes <= lane->capacity;
}

static inline void post_direct(struct lane *lane, struct request *request, const struct io_u *unit,
			       const struct dma_view *view, uint64_t offset)
{
	uint64_t bytes = unit->xfer_buflen;

	lane->counters.direct_ios++;
	nvme_io_post_whole(lane->queue, &lane->plan.format, &lane->plan.operations[unit->ddir],
			   unit->offset >> lane->block_shift,
			   (uint32_t)(bytes >> lane->block_shift), view, offset, bytes, request);
}

/* The caller holds the lane's lock. */
void submit_backlog(struct lane *lane)
{
	struct request *request;

	while ((request = lane->backlog.first) && lane->outstanding < lane->plan.commands) {
		request->watched_since_ns = 0;
		request->outstanding++;
		lane->outstanding++;
		lane->counters.other_commands++;
		request->posting =
			!nvme_io_post_next(lane->queue, &lane->plan.format, &request->io, request);
		if (!request->posting)
			request_list_take(&lane->backlog);
	}
	if (!lane->job->plan.defers_doorbell)
		nvme_queue_announce(lane->queue);
}

static int map_staged(struct lane *lane, struct vn_error *error)
{
	struct dma_buffer *data = NULL, **end = &data;

	for (struct request *request = lane->staged.first; request; request = request->next) {
		if (!request->io.operation->access)
			continue;
		*end = &request->data;
		end = &request->data.next;
		if (USUALLY(!lane->metadata_mapper))
			continue;
		request->metadata.next = NULL;
		if (dma_map(lane->metadata_mapper, &request->metadata, error))
			return -1;
		request->io.metadata = dma_view_address(&request->metadata.view, 0);
	}
	*end = NULL;
	return data ? dma_map(lane->mapper, data, error) : 0;
}

static __attribute__((cold)) void fail_staged(struct lane *lane, struct vn_error *error)
{
	struct request *request;

	lane_stop_job(lane, error);
	while ((request = request_list_take(&lane->staged))) {
		request_fail(request, error->code, "its batch could not be mapped");
		request_finish(request);
	}
}

static void post_staged(struct lane *lane)
{
	struct request *request;
	struct vn_error error;

	if (RARELY(map_staged(lane, &error))) {
		fail_staged(lane, &error);
		return;
	}
	lane_lock(lane);
	while ((request = request_list_take(&lane->staged))) {
		request->state = REQUEST_POSTED;
		request_list_add(&lane->backlog, request);
	}
	submit_backlog(lane);
	lane_unlock(lane);
}

static __attribute__((noinline)) void stage(struct job *job, struct request *request)
{
	if (!request_start(request))
		return;
	request_list_add(&request->lane->staged, request);
	job->has_staged = true;
}

static __attribute__((noinline)) void finish_commit(struct job *job)
{
	bool rings = job->until_doorbell <= 0;

	for (struct lane *lane = job->lanes; lane < job->lanes_end; lane++) {
		if (lane->staged.first)
			post_staged(lane);
		if (rings && !lane->dead) {
			lane_lock(lane);
			nvme_queue_announce(lane->queue);
			lane_unlock(lane);
		}
	}
	if (rings)
		job->until_doorbell = job->plan.ios_per_doorbell;
	job->has_staged = false;
}

static inline void stamp_issue_time(struct thread_data *td, struct io_u **units, struct io_u **end)
{
	struct timespec now;

	fio_gettime(&now, NULL);
	for (; units < end; units++) {
		(*units)->issue_time = now;
		io_u_queued(td, *units);
	}
	/* A replay times its delays from this. */
	td->last_issue = now;
}

static inline struct request *begin(const struct io_u *unit)
{
	struct request *request = unit->engine_data;

	request->lane = FILE_ENG_DATA(unit->file);
	request->watched_since_ns = 0;
	request->moved = false;
	return request;
}

static inline void post_resident(struct job *job, struct io_u **units, struct io_u **end)
{
	for (; units < end; units++) {
		struct request *request = begin(*units);

		if (RARELY(!is_direct(request->lane, *units))) {
			stage(job, request);
			continue;
		}
		request->state = REQUEST_DIRECT;
		post_direct(request->lane, request, *units, &request->lane->pool_view,
			    (uintptr_t)(*units)->xfer_buf);
	}
}

/* Lists a batch's buffers, or returns NULL unless all of it can take the direct path. */
static inline struct dma_buffer *list_direct(struct lane *lane, struct io_u **units,
					     struct io_u **end)
{
	struct dma_buffer *list = NULL;

	while (end > units) {
		const struct io_u *unit = *--end;
		struct request *request = begin(unit);

		if (RARELY(!is_direct(lane, unit)))
			return NULL;
		request->kind = (uint8_t)unit->ddir;
		request->status = 0;
		request->io.operation = &lane->plan.operations[unit->ddir];
		request_describe_data(request);
		request->data.next = list;
		list = &request->data;
	}
	return list;
}

/* A batch is mapped with one call, so all of it takes the same path. */
static inline void post_mapped(struct job *job, struct io_u **units, struct io_u **end)
{
	struct lane *lane = job->lanes;
	struct dma_buffer *list = job->only_queue ? list_direct(lane, units, end) : NULL;
	struct vn_error error;

	if (RARELY(!list)) {
		for (; units < end; units++)
			stage(job, begin(*units));
	} else if (RARELY(dma_map(lane->mapper, list, &error))) {
		for (; units < end; units++, lane->counters.other_ios++)
			request_list_add(&lane->staged, (*units)->engine_data);
		fail_staged(lane, &error);
	} else {
		for (; units < end; units++) {
			struct request *request = (*units)->engine_data;

			request->state = REQUEST_MAPPED;
			post_direct(lane, request, *units, &request->data.view, 0);
		}
	}
}

static __attribute__((noinline)) int commit(struct thread_data *td, struct job *job)
{
	struct io_u **units = job->queued, **end = units + job->queued_count;

	io_u_mark_submit(td, job->queued_count);
	job->until_doorbell -= (int)job->queued_count;
	job->queued_count = 0;
	if (job->plan.dma.policy->map)
		post_mapped(job, units, end);
	else
		post_resident(job, units, end);
	if (job->has_staged || job->until_doorbell <= 0)
		finish_commit(job);
	if (fio_fill_issue_time(td))
		stamp_issue_time(td, units, end);
	return 0;
}

/* fio also calls this before every wait, usually with nothing queued. */
int submit_commit(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	return job->queued_count ? commit(td, job) : 0;
}

static __attribute__((noinline)) enum fio_q_status flush_and_wait(struct job *job,
								  struct io_u *unit)
{
	/* fio commits what is queued, and comes back. */
	if (job->queued_count)
		return FIO_Q_BUSY;
	job->queued[job->queued_count++] = unit;
	commit(job->td, job);
	complete_wait_for(job, unit);
	/* fio would note only a success, and repeat a failed flush for ever. */
	note_flush_done(job->td);
	return FIO_Q_COMPLETED;
}

enum fio_q_status submit_queue(struct thread_data *td, struct io_u *unit)
{
	struct job *job = td->io_ops_data;

	if (RARELY(unit->ddir >= DDIR_SYNC) && must_wait_for_flush(td))
		return flush_and_wait(job, unit);
	job->queued[job->queued_count++] = unit;
	return FIO_Q_QUEUED;
}
