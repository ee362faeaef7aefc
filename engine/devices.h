/* Open controllers, shared by the jobs that use them, and their I/O queues. */
#pragma once

#include "nvme/controller.h"

/* An I/O queue, and the lock that is used if several jobs may share it. */
struct channel {
	struct nvme_queue queue;
	pthread_mutex_t lock;
	unsigned int seats, taken;
	struct channel *next;
};

struct device {
	struct pci_address address;
	struct nvme_controller *controller; /* NULL while unused */
	pthread_mutex_t lock;
	unsigned int users;
	struct channel *channels;
	struct device *next;
};

/* The first user starts the controller, and the last one shuts it down. NULL on failure. */
struct device *device_acquire(const struct pci_address *address, enum iommu_choice choice,
			      uint64_t timeout_ns, struct vn_error *error);
int device_release(struct device *device, struct vn_error *error);

/* Takes a seat in a queue of this shape and with this many seats, making one if need be. */
struct channel *device_join_channel(struct device *device, const struct nvme_queue_shape *shape,
				    unsigned int seats, struct vn_error *error);
int device_leave_channel(struct device *device, struct channel *channel, struct vn_error *error);
