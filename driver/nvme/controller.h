/* An open controller's state, which all threads share. */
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
	pthread_t giver; /* stops the controller when the kernel has asked for it */
	bool giving_back;
};

static inline bool nvme_controller_failed(const struct nvme_controller *controller)
{
	return atomic_load_explicit(&controller->failed, memory_order_relaxed);
}
