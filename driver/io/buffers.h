/* What happens to a request's buffers before its commands go out, and after they are back. */
#pragma once

#include "io/failure.h"

void prepare_metadata(struct io_lane *lane, struct io_request *request);

/* Finishes the requests whose buffers a policy has let go of. */
void finish_freed(struct io_lane *lane, struct dma_buffer *freed, bool failed);

/* One that has a buffer, and fits it. Any other needs no mapping, or is about to be refused. */
static inline bool describe_buffer(struct io_lane *lane, struct io_request *request)
{
	bool fits = request->bytes - lane->plan.format.block_bytes < lane->buffer_spread;

	request->data.access = fits ? lane->ops[request->op].nvme.access : 0;
	request->data.bytes = (uint32_t)request->bytes;
	return request->data.access;
}

/* Makes protection information, and maps. If that fails, it stops the session. */
static ALWAYS_INLINE void prepare_buffers(struct io_request *const *requests, unsigned int count)
{
	struct io_request *const *end = requests + count;

	/* Neighbours on one lane are one batch for its policy. */
	do {
		struct io_lane *lane = (*requests)->lane;
		struct dma_buffer *batch, **link = &batch;

		do {
			struct io_request *request = *requests;

			if (unlikely(!describe_buffer(lane, request)))
				continue;
			if (unlikely(lane->has_metadata))
				prepare_metadata(lane, request);
			*link = &request->data;
			link = &request->data.next;
		} while (++requests < end && (*requests)->lane == lane);
		*link = NULL;
		if (batch && unlikely(dma_map(lane->mapper, batch, &lane->dma_error)))
			lane_stop_session(lane, &lane->dma_error);
	} while (requests < end);
}

/*
 * Releases a completed request's buffers. Returns true if that frees it alone, and it succeeded:
 * the caller then hands it back. Otherwise whatever it frees goes to the session's finished
 * requests.
 */
static ALWAYS_INLINE bool release_buffers(struct io_lane *lane, struct io_request *request)
{
	struct dma_buffer *freed = &request->data;
	int failed = 0;

	if (request->data.access) {
		if (unlikely(lane->has_metadata)) {
			if (lane->metadata_mapper)
				failed = dma_release(lane->metadata_mapper, &request->metadata,
						     &freed, &lane->dma_error);
			failed |=
				dma_release(lane->mapper, &request->data, &freed, &lane->dma_error);
			finish_freed(lane, freed, failed);
			return false;
		}
		failed = dma_release(lane->mapper, &request->data, &freed, &lane->dma_error);
		if (unlikely(failed || freed != &request->data || freed->next)) {
			if (failed || freed)
				finish_freed(lane, freed, failed);
			return false;
		}
	}
	if (likely(!request->status && !request->error))
		return true;
	request_finish(request);
	return false;
}
