/* A running job. Only its own thread touches it, except where a queue is shared. */
#pragma once

#include "devices.h"
#include "plan.h"

enum request_state {
	REQUEST_IDLE,
	REQUEST_DIRECT,	  /* at the device as one command, with nothing to undo afterwards */
	REQUEST_MAPPED,	  /* the same, but its buffer must be released */
	REQUEST_POSTED,	  /* at the device, or waiting for room in the queue */
	REQUEST_FINISHED, /* the device is done with it, and fio does not have it back yet */
};

/* The engine's side of one of fio's units. */
struct request {
	struct io_u *unit;
	struct lane *lane;
	uint64_t watched_since_ns; /* when the watchdog first saw it at the device, or 0 */
	uint8_t state;
	bool moved;   /* has its slot for this I/O */
	bool posting; /* has parts that are not posted yet */
	uint8_t kind;
	uint32_t position; /* in the pool */

	uint32_t outstanding; /* commands */
	uint16_t status;      /* of the first part that failed */
	const char *reason;   /* why it failed, if not by a status */
	struct request *next;
	struct nvme_io io;
	struct dma_buffer data, metadata;
};

struct request_list {
	struct request *first, *last;
};

struct lane_counters {
	uint64_t direct_ios; /* each is also one command */
	uint64_t other_ios, other_commands, flushes, errors;
	uint64_t sq_doorbells, cq_doorbells;
	struct dma_counters dma;
};

struct lane {
	/* The direct path takes reads and writes below these, which are 0 where it takes none. */
	uint64_t direct_bytes[2];
	uint64_t capacity, block_mask;
	unsigned int block_shift;
	bool shared, dead;
	struct nvme_queue *queue;
	struct dma_view pool_view; /* by a buffer's host address */
	struct lane_counters counters;
	struct lane_plan plan;

	struct request_list staged; /* in a commit, before they are mapped */
	/* Under the channel's lock if it is shared. */
	struct request_list backlog, finished;
	uint32_t outstanding;

	struct job *job;
	struct device *device;
	struct nvme_listener listener;
	struct channel *channel;
	struct dma_mapper *mapper, *metadata_mapper;
	uint64_t entry_size;
};

struct job {
	struct thread_data *td;
	struct io_u **queued;
	unsigned int queued_count;
	int until_doorbell; /* I/Os that commits may still post without ringing */
	/* A ring of completed units. fio reads from `reported`, and has yet to see `unseen`. */
	struct io_u **ready;
	unsigned int ready_mask, reported, unseen, ready_end;
	struct lane *lanes, *lanes_end, *next_lane;
	struct nvme_queue *only_queue; /* of a job whose one lane has a direct path; else NULL */
	unsigned int polls;
	bool prepares, refills, has_staged;

	uint64_t next_watch_ns;
	struct request *requests;
	unsigned int request_count;
	struct job_plan plan;
	struct dma_pool pool, metadata_pool;
	void *scratch;
	size_t scratch_bytes;
	struct vn_error failure;
};

static inline void request_list_add(struct request_list *list, struct request *request)
{
	request->next = NULL;
	*(list->first ? &list->last->next : &list->first) = request;
	list->last = request;
}

static inline struct request *request_list_take(struct request_list *list)
{
	struct request *request = list->first;

	if (request)
		list->first = request->next;
	return request;
}

static inline void request_describe_data(struct request *request)
{
	request->data.host = request->unit->xfer_buf;
	request->data.bytes = (uint32_t)request->unit->xfer_buflen;
	request->data.access = request->io.operation->access;
}

static inline void job_hand_back(struct job *job, struct request *request)
{
	request->state = REQUEST_IDLE;
	job->ready[job->ready_end++ & job->ready_mask] = request->unit;
}

/* job.c: fio's hooks from start to end, and how a job is stopped. */
int job_init(struct thread_data *td);
int job_unit_init(struct thread_data *td, struct io_u *unit);
int job_open_file(struct thread_data *td, struct fio_file *file);
int job_close_file(struct thread_data *td, struct fio_file *file);
void job_cleanup(struct thread_data *td);
void job_stop(struct job *job, const struct vn_error *error);

/* lane.c */
int lane_open(struct lane *lane, struct job *job, const struct lane_plan *plan,
	      struct vn_error *error);
void lane_close(struct lane *lane);
void lane_stop_job(struct lane *lane, struct vn_error *error);
/* Around any use of the queue. They also count its doorbells for this lane. */
void lane_lock(struct lane *lane);
void lane_unlock(struct lane *lane);

/* buffers.c */
int buffers_allocate(struct thread_data *td, size_t bytes);
void buffers_free(struct thread_data *td);
int buffers_adopt(struct thread_data *td);
int buffers_prepare(struct thread_data *td, struct io_u *unit);

/* submit.c */
enum fio_q_status submit_queue(struct thread_data *td, struct io_u *unit);
int submit_commit(struct thread_data *td);
void submit_backlog(struct lane *lane);

/* complete.c */
int complete_getevents(struct thread_data *td, unsigned int least, unsigned int most,
		       const struct timespec *timeout);
struct io_u *complete_event(struct thread_data *td, int index);
/* Waits for one unit, which fio then does not get as an event. */
void complete_wait_for(struct job *job, const struct io_u *unit);
/* fio leaves I/O in flight at the end of a log or of a latency search. Its errors still count. */
void complete_drain(struct job *job);
void complete_poll(struct lane *lane, unsigned int most);

/* request.c: what the direct path leaves to the general one. */
enum io_kind request_kind(const struct job *job, const struct io_u *unit);
/* Checks and describes it; if that fails, it has been handed back. */
bool request_start(struct request *request);
/* Releases its buffers, and hands back whatever that frees. */
void request_finish(struct request *request);
/* Lets a direct request, whose command is over, take the general path to report a failure. */
void request_adopt_direct(struct request *request);
void request_fail(struct request *request, int code, const char *reason);
void request_explain(const struct request *request, struct vn_error *error);
char *request_describe_error(ERRDETAILS_PARAMETERS);

/* watchdog.c */
/* Looks for a failed controller or a late command; false if nothing is in flight at all. */
bool watchdog_look(struct job *job);
bool watchdog_anything_in_flight(struct job *job);
/* Fails everything in flight on a lane whose controller has been stopped. */
void watchdog_abandon(struct lane *lane, struct vn_error *cause);

/* zones.c */
int zones_get_model(struct thread_data *td, struct fio_file *file, enum zbd_zoned_model *model);
int zones_report(struct thread_data *td, struct fio_file *file, uint64_t offset,
		 struct zbd_zone *zones, unsigned int count);
int zones_reset(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes);
int zones_finish(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes);
int zones_most_open(struct thread_data *td, struct fio_file *file, unsigned int *count);
int zones_most_active(struct thread_data *td, struct fio_file *file, unsigned int *count);
