/* What the files behind io.h share. Only a session's own thread touches it, except where noted. */
#pragma once

#include "base/divisor.h"
#include "io/device.h"
#include "io/io.h"

struct request_list {
	struct io_request *first, **end;
};

struct io_lane {
	/* The most blocks in a request for each operation; 0 sends it to the slower checks. */
	uint64_t max_blocks[IO_OP_COUNT];
	struct divisor block;
	struct nvme_queue *queue;
	struct dma_addrs pool_addrs; /* by a buffer's host address, if the pool stays mapped */
	bool prepares;		     /* buffers need work before posting, and after completion */
	bool shared, abandoned;
	struct request_list waiting;
	struct io_lane *next; /* in a circle */

	/* In a shared queue any of its sessions may change these two, under the lock. */
	uint32_t room; /* for more commands */
	struct request_list completed;

	struct io_session *session;
	struct dma_mapper *mapper, *metadata_mapper;
	struct io_qpair *qpair;
	struct io_device *device;
	struct nvme_listener listener;
	struct io_lane_plan plan;
	struct io_report report;
};

struct io_session {
	unsigned int in_flight;
	int until_doorbell, requests_per_doorbell;
	uint8_t polls; /* each time that it wraps, health is checked */
	struct io_lane *next_lane;
	struct request_list finished;

	const struct io_plan *plan;
	struct io_request *requests;
	struct dma_pool pool, metadata_pool;
	uint64_t next_timeout_check_ns;
	int failure_code;
	void (*wake)(void *context, int code);
	void *context;
	/* Always empty. An abandoned lane polls it, so that polling needs no test for that. */
	struct nvme_queue no_queue;

	struct io_lane *lanes_end;
	struct io_lane lanes[];
};

static inline void request_list_clear(struct request_list *list)
{
	*list = (struct request_list){ .end = &list->first };
}

static inline void request_list_add(struct request_list *list, struct io_request *request)
{
	request->next = NULL;
	*list->end = request;
	list->end = &request->next;
}

static inline struct io_request *request_list_take(struct request_list *list)
{
	struct io_request *request = list->first;

	if (request && !(list->first = request->next))
		list->end = &list->first;
	return request;
}

static inline void lane_count_doorbells(struct io_lane *lane)
{
	lane->report.sq_doorbells += lane->queue->sq_doorbells;
	lane->report.cq_doorbells += lane->queue->cq_doorbells;
	lane->queue->sq_doorbells = lane->queue->cq_doorbells = 0;
}

/* Around any use of the queue. */
static inline void lane_lock(struct io_lane *lane)
{
	if (unlikely(lane->shared))
		pthread_mutex_lock(&lane->qpair->lock);
}

static inline void lane_unlock(struct io_lane *lane)
{
	if (unlikely(lane->shared)) {
		lane_count_doorbells(lane);
		pthread_mutex_unlock(&lane->qpair->lock);
	}
}

/* Posts commands for waiting requests while there is room. The caller holds the lock. */
static ALWAYS_INLINE void lane_post(struct io_lane *lane)
{
	struct io_request *request = lane->waiting.first;
	struct nvme_queue *queue = lane->queue;
	uint32_t room = lane->room;

	for (; request && likely(room); room--) {
		request->first_seen_ns = 0;
		if (likely(nvme_io_post_next(queue, &request->io, request)))
			request = request->next;
	}
	lane->report.commands += lane->room - room;
	lane->room = room;
	lane->waiting.first = request;
	if (likely(!request))
		lane->waiting.end = &lane->waiting.first;
}
