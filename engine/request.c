/* The general path of one I/O: checks, protection information, buffers, and errors. */
#include "job.h"
#include "message.h"
#include "nvme/status.h"

enum io_kind request_kind(const struct job *job, const struct io_u *unit)
{
	if (ddir_sync(unit->ddir))
		return KIND_FLUSH;
	/* These are the reads that fio verifies, less those that it expects to be trimmed. */
	if (unit->ddir == DDIR_READ && job->plan.does[KIND_COMPARE] &&
	    !(unit->flags & IO_U_F_TRIMMED) && (unit->flags & IO_U_F_VER_LIST || !td_rw(job->td)))
		return KIND_COMPARE;
	return (enum io_kind)unit->ddir;
}

void request_fail(struct request *request, int code, const char *reason)
{
	request->unit->error = (unsigned int)code;
	request->reason = reason;
}

/* Turns bytes into blocks. Returns what is wrong with them, or NULL. */
static const char *to_blocks(const struct lane *lane, struct nvme_range *range, uint64_t most_bytes)
{
	uint64_t offset = range->lba, bytes = range->blocks, block = lane->plan.format.block_bytes;

	*range = (struct nvme_range){ offset / block, bytes / block };
	if (!bytes || range->lba * block != offset || range->blocks * block != bytes)
		return "the offset or length is not a whole number of blocks";
	if (offset >= lane->capacity || bytes > lane->capacity - offset)
		return "it reaches beyond the end of the namespace";
	return bytes > most_bytes ? "it is larger than any block size of the job" : NULL;
}

static const char *describe_ranges(struct request *request)
{
	const struct job_plan *plan = &request->lane->job->plan;
	/* fio's ranges are pairs of 64-bit numbers too, so they are converted in place. */
	struct nvme_range *ranges = request->unit->xfer_buf;
	const char *problem = NULL;

	request->io.ranges = ranges;
	request->io.range_count = unit_trim_ranges(request->unit);
	for (uint32_t i = 0; !problem && i < request->io.range_count; i++)
		problem = to_blocks(request->lane, &ranges[i], plan->largest_trim);
	return problem;
}

static const char *describe(struct request *request)
{
	const struct lane *lane = request->lane;
	const struct job_plan *plan = &lane->job->plan;
	struct nvme_range range = { request->unit->offset, request->unit->xfer_buflen };
	bool trim = request->kind == KIND_TRIM;

	request->io = (struct nvme_io){ .operation = &lane->plan.operations[request->kind],
					.data = &request->data.view };
	if (!request->io.operation->name)
		return "the job was not set up for this kind of I/O";
	if (request->kind == KIND_FLUSH)
		return NULL;
	if (trim && plan->trim_ranges > 1)
		return describe_ranges(request);
	const char *problem =
		to_blocks(lane, &range, trim ? plan->largest_trim : plan->largest_transfer);

	request->io.lba = range.lba;
	request->io.blocks = range.blocks;
	return problem;
}

static bool host_protects(const struct request *request)
{
	return request->lane->plan.format.tagged &&
	       !request->lane->job->plan.io.protection.by_controller;
}

static struct nvme_blocks blocks_of(const struct request *request)
{
	return (struct nvme_blocks){ (uint8_t *)request->data.host,
				     (uint8_t *)request->metadata.host, request->io.lba,
				     request->io.blocks };
}

static void describe_buffers(struct request *request)
{
	const struct lane *lane = request->lane;

	request_describe_data(request);
	request->metadata.access = request->data.access;
	request->metadata.bytes = (uint32_t)request->io.blocks * lane->plan.format.metadata_bytes;
	request->data.mapping = request->metadata.mapping = NULL;
	if (RARELY(host_protects(request)) && request->data.access == IOMMU_DEVICE_READS) {
		struct nvme_blocks blocks = blocks_of(request);

		nvme_protect(lane->plan.ns, &lane->job->plan.io.protection, &blocks);
	}
}

void request_explain(const struct request *request, struct vn_error *error)
{
	const struct lane_plan *lane = &request->lane->plan;
	const char *command = request->io.operation->name ? request->io.operation->name : "I/O";
	char status[80];

	snprintf(status, sizeof(status), "%s (status %#x)", nvme_status_name(request->status),
		 request->status & NVME_STATUS_MASK);
	vn_error_set(error, (int)request->unit->error, "%s/%u: %s failed: %s.",
		     lane->probe->facts.address.name, lane->ns->id, command,
		     request->reason ? request->reason : status);
}

static void report_failure(struct request *request)
{
	struct io_u *unit = request->unit;
	uint64_t *issued = request->lane->job->td->ts.total_io_u;

	request->lane->counters.errors++;
	/* fio derives IOPS from what it issued. The end of a ramp may just have cleared that. */
	if (ddir_rw(unit->ddir) && issued[unit->ddir])
		issued[unit->ddir]--;
	if (!unit->error)
		request_fail(request, nvme_status_errno(request->status), NULL);
	/* Up to 3.34, fio drops the error of a flush. */
	if (request->kind == KIND_FLUSH && !request->lane->job->failure.code) {
		struct vn_error error;

		request_explain(request, &error);
		message_fail_job(request->lane->job->td, &error);
	}
}

static void deliver(struct request *request)
{
	const struct lane *lane = request->lane;

	if (RARELY(host_protects(request)) && request->kind == KIND_READ && !request->status &&
	    !request->unit->error) {
		struct nvme_blocks blocks = blocks_of(request);

		request->status = nvme_check_protection(lane->plan.ns,
							&lane->job->plan.io.protection, &blocks);
	}
	if (RARELY(request->status || request->unit->error))
		report_failure(request);
	job_hand_back(lane->job, request);
}

bool request_start(struct request *request)
{
	struct lane *lane = request->lane;
	const struct job *job = lane->job;

	request->kind = (uint8_t)request_kind(job, request->unit);
	request->status = 0;
	request->outstanding = 0;
	*(request->kind == KIND_FLUSH ? &lane->counters.flushes : &lane->counters.other_ios) += 1;

	const char *problem = describe(request);
	if (RARELY(problem || job->failure.code)) {
		request_fail(request, problem ? EINVAL : job->failure.code,
			     problem ? problem : "the job has been stopped");
		deliver(request);
		return false;
	}
	if (request->io.operation->access)
		describe_buffers(request);
	return true;
}

/* A buffer that could not be unmapped is safe to hand back only from a stopped controller. */
static void stop_for_unmap(struct lane *lane, struct vn_error *error)
{
	nvme_controller_fail(lane->device->controller, error);
	lane_stop_job(lane, error);
}

void request_finish(struct request *request)
{
	struct lane *lane = request->lane;
	struct dma_buffer *freed;
	struct vn_error error;
	bool failed = false;

	request->state = REQUEST_FINISHED;
	if (!request->io.operation->access) {
		deliver(request);
		return;
	}
	if (RARELY(lane->metadata_mapper))
		failed = dma_release(lane->metadata_mapper, &request->metadata, &freed, &error);
	failed |= dma_release(lane->mapper, &request->data, &freed, &error) != 0;
	if (RARELY(failed))
		stop_for_unmap(lane, &error);
	for (; freed; freed = freed->next) {
		request = OWNER_OF(freed, struct request, data);
		if (RARELY(failed))
			request_fail(request, error.code, "its buffer could not be unmapped");
		deliver(request);
	}
}

char *request_describe_error(ERRDETAILS_PARAMETERS)
{
	struct vn_error error;

	request_explain(unit->engine_data, &error);
	return strdup(error.text);
}

void request_adopt_direct(struct request *request)
{
	static const struct nvme_operation names[] = {
		[KIND_READ] = { .name = "Read" }, [KIND_WRITE] = { .name = "Write" }
	};

	request->kind = (uint8_t)request->unit->ddir;
	/* With no `access`, there is nothing to release. */
	if (request->state == REQUEST_DIRECT)
		request->io.operation = &names[request->kind];
	request->status = 0;
	request->outstanding = 0;
	request->posting = false;
}
