/* Open controllers, shared by the sessions that use them, and their I/O queues. */
#pragma once

#include "nvme/controller.h"

/* An I/O queue, and the lock that is used if several jobs may share it. */
struct io_qpair {
	struct nvme_queue queue;
	pthread_mutex_t lock;
	unsigned int max_jobs, jobs;
	struct io_qpair *next;
};

struct io_device {
	struct pci_address address;
	struct nvme_controller *controller; /* NULL while unused */
	pthread_mutex_t lock;
	unsigned int users;
	struct io_qpair *qpairs;
	struct io_device *next;
};

/* The first user starts the controller, and the last one shuts it down. NULL on failure. */
struct io_device *io_device_acquire(const struct pci_address *address, enum iommu_choice choice,
				    uint64_t timeout_ns, struct vn_error *error);
int io_device_release(struct io_device *device, struct vn_error *error);

/* Joins a queue of this shape and `max_jobs` that has room for another job, or makes one. */
struct io_qpair *io_qpair_join(struct io_device *device, const struct nvme_queue_shape *shape,
			       unsigned int max_jobs, struct vn_error *error);
int io_qpair_leave(struct io_device *device, struct io_qpair *qpair, struct vn_error *error);
