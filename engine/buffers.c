/*
 * Puts fio's units on the engine's pool. fio reuses its most recently freed buffer, so at depth 1
 * it would touch one page for ever; here a unit moves to the pool's next slot for each I/O.
 */
#include <sys/mman.h>

#include "job.h"

/* fio lays out and fills its buffers here, before buffers_adopt moves them to the pool. */
int buffers_allocate(struct thread_data *td, size_t bytes)
{
	struct job *job = td->io_ops_data;
	void *scratch = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (scratch == MAP_FAILED)
		return 1;
	job->scratch = td->orig_buffer = scratch;
	job->scratch_bytes = bytes;
	return 0;
}

void buffers_free(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (job && job->scratch) {
		munmap(job->scratch, job->scratch_bytes);
		job->scratch = NULL;
	}
}

static void place(struct job *job, struct request *request, uint32_t position)
{
	request->position = position;
	request->data.slot = dma_pool_slot(&job->pool, position);
	request->unit->buf = request->unit->xfer_buf =
		dma_pool_buffer(&job->pool, request->data.slot);
	request->unit->buf_filled_len = 0;
}

static void fill_walked_pool(struct job *job)
{
	struct thread_data *td = job->td;

	/* fio would generate the data before the unit moves, so it is done after the move. */
	job->refills = td->flags & TD_F_REFILL_BUFFERS;
	if (job->refills) {
		td->flags &= ~(unsigned long long)(TD_F_REFILL_BUFFERS | TD_F_SCRAMBLE_BUFFERS);
		return;
	}
	for (uint32_t slot = 0; slot < job->pool.shape.slots; slot++)
		fill_io_buffer(td, dma_pool_buffer(&job->pool, slot), td->o.min_bs[DDIR_WRITE],
			       job->plan.largest_transfer);
}

int buffers_adopt(struct thread_data *td)
{
	struct job *job = td->io_ops_data;
	bool walks = job->pool.shape.regions, writes = job->plan.does[KIND_WRITE];

	/* Up to 3.33, fio carries on after a failed allocation. */
	if (td->error)
		return 1;
	for (unsigned int i = 0; i < job->request_count; i++) {
		struct request *request = &job->requests[i];
		const void *filled = request->unit->buf;

		place(job, request, dma_pool_first_position(&job->pool, i));
		if (writes && filled && !walks)
			memcpy(request->unit->buf, filled,
			       smaller(job->plan.largest_transfer, td_max_bs(td)));
		if (job->metadata_pool.shape.slots)
			request->metadata.host = dma_pool_buffer(&job->metadata_pool, i);
	}
	if (writes && walks)
		fill_walked_pool(job);
	buffers_free(td);
	job->prepares = walks || job->plan.does[KIND_COMPARE];
	return 0;
}

static __attribute__((noinline)) void prepare(struct job *job, struct io_u *unit)
{
	struct request *request = unit->engine_data;
	uint32_t regions = job->pool.shape.regions;

	/* A unit that fio requeued comes here again, with its data already made. */
	if (request->moved || (unit->ddir != DDIR_READ && unit->ddir != DDIR_WRITE))
		return;
	enum io_kind kind = request_kind(job, unit);

	request->moved = true;
	if (regions)
		place(job, request,
		      dma_pool_advance(&job->pool, regions == 2 && kind != KIND_READ,
				       request->position));
	if (kind == KIND_WRITE && job->refills)
		io_u_fill_buffer(job->td, unit, job->td->o.min_bs[DDIR_WRITE], unit->buflen);
	if (kind == KIND_COMPARE) {
		unit->buf_filled_len = 0;
		populate_verify_io_u(job->td, unit);
	}
}

int buffers_prepare(struct thread_data *td, struct io_u *unit)
{
	struct job *job = td->io_ops_data;

	if (job->prepares)
		prepare(job, unit);
	return 0;
}
