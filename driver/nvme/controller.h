/* A controller from reset to shutdown. Any thread may use these functions. */
#pragma once

#include <stdatomic.h>

#include "base/service.h"
#include "nvme/identify.h"
#include "nvme/queue.h"

/* Hears of a failure, on the thread that stopped the controller, which it must not use. */
struct nvme_listener {
	void (*failed)(struct nvme_listener *listener, const struct vn_error *cause);
	struct nvme_listener *next;
};

struct nvme_controller {
	atomic_bool failed;
	struct pci_facts facts;
	struct pci_device pci;
	struct dma_device dma;
	struct nvme_controller_info info;
	uint64_t admin_timeout_ns;

	pthread_mutex_t admin_lock;
	struct nvme_queue admin;
	bool *queue_in_use;

	pthread_mutex_t zone_lock;
	struct nvme_queue zone_queue;

	pthread_mutex_t stop_lock;
	struct vn_error failure;
	struct nvme_listener *listeners;
	struct service_task kernel_request;
};

/* The admin queue's, and that of any other queue for one command at a time. */
extern const struct nvme_queue_shape nvme_control_shape;

/* Resets, enables and identifies the controller. Returns NULL on failure. */
struct nvme_controller *nvme_controller_open(const struct pci_address *address,
					     enum iommu_choice choice, uint64_t timeout_ns,
					     struct vn_error *error);

/* Shuts it down and frees it. Its I/O queues must have been deleted. */
int nvme_controller_close(struct nvme_controller *controller, struct vn_error *error);

static inline bool nvme_controller_failed(const struct nvme_controller *controller)
{
	return atomic_load_explicit(&controller->failed, memory_order_relaxed);
}

/*
 * Stops the controller for good, and returns -1 once it can do no more DMA. The first caller's
 * `cause` is kept, and is what every caller finds there afterwards.
 */
int nvme_controller_fail(struct nvme_controller *controller, struct vn_error *cause);

/* Both fail, with the cause, if the controller has been stopped. They take effect all the same. */
int nvme_controller_add_listener(struct nvme_controller *controller, struct nvme_listener *listener,
				 struct vn_error *error);
int nvme_controller_remove_listener(struct nvme_controller *controller,
				    struct nvme_listener *listener, struct vn_error *error);

/* Asks the controller how it is, which takes a register read, and fails it if need be. */
int nvme_controller_check(struct nvme_controller *controller, struct vn_error *error);

/* These two fail it with the usual words. */
int nvme_controller_timed_out(struct nvme_controller *controller, uint64_t timeout_ns,
			      struct vn_error *error);
int nvme_controller_bad_id(struct nvme_controller *controller, uint32_t tail,
			   struct vn_error *error);
