/* From the front end to the submission queue. */
#include "io/buffers.h"
#include "io/failure.h"

/* Turns bytes into blocks. Returns what is wrong with them, or NULL. */
static const char *to_blocks(const struct io_lane *lane, struct nvme_range *range,
			     uint64_t max_bytes)
{
	const struct nvme_format *format = &lane->plan.format;
	uint64_t offset = range->lba, bytes = range->blocks;

	*range = (struct nvme_range){ offset / format->block_bytes, bytes / format->block_bytes };
	if (!bytes || offset % format->block_bytes || bytes % format->block_bytes)
		return "the offset or length is not a whole number of blocks";
	if (range->lba >= format->blocks || range->blocks > format->blocks - range->lba)
		return "it reaches beyond the end of the namespace";
	return bytes > max_bytes ? "it is larger than any block size of the job" : NULL;
}

static const char *describe_ranges(struct io_request *request, uint64_t max_bytes)
{
	struct nvme_range *ranges = io_buffer(request);
	const char *problem = NULL;

	request->io.ranges = ranges;
	request->io.range_count = request->range_count;
	for (uint32_t i = 0; !problem && i < request->range_count; i++)
		problem = to_blocks(request->lane, &ranges[i], max_bytes);
	return problem;
}

static const char *describe_unusual(struct io_request *request)
{
	const struct io_config *config = &request->lane->session->plan->config;
	struct nvme_range range = { request->offset, request->bytes };
	struct nvme_io *io = &request->io;
	bool trim = request->op == IO_TRIM;

	io->blocks = 0;
	if (!io->operation->name)
		return "the job was not set up for this kind of I/O";
	if (request->op == IO_FLUSH)
		return NULL;
	if (trim && config->trim_ranges > 1)
		return describe_ranges(request, config->max_trim);
	const char *problem =
		to_blocks(request->lane, &range, trim ? config->max_trim : config->max_transfer);

	io->blocks = range.blocks;
	request->pending = (uint32_t)divide_up(range.blocks, io->operation->max_blocks);
	return problem;
}

/* For what is not one valid range that fits one command: splits, flushes, lists and mistakes. */
static NOINLINE bool accept_unusual(struct io_request *request)
{
	struct io_lane *lane = request->lane;
	const char *problem = describe_unusual(request);

	if (request->op == IO_FLUSH) {
		lane->report.ios--;
		lane->report.flushes++;
	}
	if (!problem && !lane->session->failure_code)
		return true;
	request->pending = 0;
	request_fail(request, problem ? EINVAL : lane->session->failure_code,
		     problem ? problem : "the job has been stopped");
	request_finish(request);
	return false;
}

/* Checks a request and describes it in blocks. If that fails, it is finished. */
static inline bool accept(struct io_lane *lane, struct io_request *request)
{
	uint64_t lba = divide_exactly(request->offset, lane->block);
	uint64_t blocks = divide_exactly(request->bytes, lane->block);
	unsigned int op = request->op;

	request->error = 0;
	request->status = 0;
	request->pending = 1;
	request->io.operation = &lane->plan.operations[op];
	request->io.lba = lba;
	request->io.blocks = blocks;
	request->io.data = &lane->pool_addrs;
	request->io.data_offset = (uintptr_t)request->data.host;
	return likely(blocks - 1 < lane->max_blocks[op] &&
		      lba <= lane->plan.format.blocks - blocks) ||
	       accept_unusual(request);
}

/* For the waiting requests from `*batch` on. If that fails, they are taken off the list. */
static NOINLINE void prepare(struct io_lane *lane, struct io_request **batch)
{
	struct io_request *request = *batch, *next;
	struct vn_error error;

	if (likely(!prepare_buffers(lane, request, &error)))
		return;
	lane_stop_session(lane, &error);
	*batch = NULL;
	lane->waiting.end = batch;
	for (; request; request = next) {
		next = request->next;
		request->pending = 0;
		request_fail(request, error.code, "its batch could not be mapped");
		release_buffers(request);
	}
}

void io_ring(struct io_session *session)
{
	session->until_doorbell = session->requests_per_doorbell;
	for (struct io_lane *lane = session->lanes; lane < session->lanes_end; lane++) {
		lane_lock(lane);
		nvme_queue_ring_sq_doorbell(lane->queue);
		lane_unlock(lane);
	}
}

void io_submit(struct io_session *session, struct io_request *const *requests, unsigned int count)
{
	struct io_request *const *end = requests + count;

	session->in_flight += count;
	session->until_doorbell -= (int)count;
	/* Neighbours on one lane are mapped together, and posted under one lock. */
	do {
		struct io_request *const *first = requests, *request = *requests;
		struct io_lane *lane = request->lane;
		struct io_request **batch = lane->waiting.end, **link = batch;

		do {
			if (likely(accept(lane, request))) {
				*link = request;
				link = &request->next;
			}
		} while (++requests < end && (request = *requests)->lane == lane);
		*link = NULL;
		lane->waiting.end = link;
		lane->report.ios += (uint64_t)(requests - first);
		if (lane->prepares)
			prepare(lane, batch);
		lane_lock(lane);
		lane_post(lane);
		lane_unlock(lane);
	} while (requests < end);
	if (session->until_doorbell <= 0)
		io_ring(session);
}
