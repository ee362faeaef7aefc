/* Finished mappings that wait to be unmapped, bounded in count and in time. */
#pragma once

#include <pthread.h>

#include "base/service.h"
#include "dma/iova_ring.h"

/* One ring's share of a queue. Everything in it, and its mappings' states, is under the lock. */
struct flush_member {
	struct iova_ring ring;
	struct flush_queue *queue;
	struct dma_mapping *oldest, *newest;
	struct vn_error failure; /* of a flush, on whichever thread */
	uint64_t paused_at_ns;
	struct flush_member *next;
};

struct flush_queue {
	pthread_mutex_t lock;
	uint32_t buffers, batch;
	unsigned int paused; /* members */
	uint64_t timeout_ns;
	struct flush_member *members;
	struct service_task deadline;
	/* The address space that shares it, or NULL. */
	const struct iommu_space *space;
	struct flush_queue *next_shared;
};

/* Joins the address space's queue or a new one, as the member's settings say. */
int flush_queue_join(struct flush_member *member, struct vn_error *error);

/* Flushes the member's mappings first. */
void flush_queue_leave(struct flush_member *member);

/* The time that a member is paused does not count as time that its mappings have waited. */
void flush_queue_set_paused(struct flush_member *member, bool paused);

/* These two need the lock. Adding flushes the queue if that reaches a bound. */
void flush_queue_add(struct flush_member *member, struct dma_mapping *mapping);
void flush_queue_take_back(struct flush_member *member, struct dma_mapping *mapping);
