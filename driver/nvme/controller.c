#include "nvme/controller.h"

#include <stdlib.h>
#include <string.h>

#include "dma/physical.h"
#include "nvme/admin.h"
#include "nvme/registers.h"
#include "pci/eviction.h"

/* A short io_timeout is no reason to give up on an admin command. */
#define SHORTEST_ADMIN_TIMEOUT_NS (10 * NS_PER_S)
/* As often as fio's main thread wakes. */
#define EVICTION_LOOK_NS (10 * NS_PER_MS)

/* Two entries would do, but some controllers dislike tiny queues. */
const struct nvme_queue_shape nvme_control_shape = { .entries = 32,
						     .commands = 1,
						     .list_bytes = SMALL_PAGE };

/* Whether or not the reset works, turning bus mastering off ends all DMA. */
static void stop(struct nvme_controller *controller)
{
	struct vn_error ignored;
	bool was_reset = !nvme_disable(controller, &ignored);

	pci_device_set_dma(&controller->pci, false, &ignored);
	/* Registers that were switched off only seemed to reset, and are now on again. */
	if (was_reset)
		nvme_disable(controller, &ignored);
}

/* The kernel has turned DMA off. A driver that already has the device has reset it too. */
static void stop_after_eviction(struct nvme_controller *controller)
{
	struct vn_error ignored;
	struct pci_facts now;

	/* The link to uio's driver outlasts its node by a moment. */
	if (!pci_read_facts(&controller->facts.address, &now, &ignored) &&
	    (!now.driver[0] || !strcmp(now.driver, controller->facts.driver)))
		nvme_disable(controller, &ignored);
	eviction_cut_off(&controller->pci);
}

static void describe_request(struct vn_error *cause)
{
	vn_error_set(cause, ENODEV,
		     "the kernel asked for the device back (an unbind or a hot-unplug), so the "
		     "controller was stopped. Bind it again before the next run.");
}

static int unlock_with_failure(struct nvme_controller *controller, struct vn_error *error)
{
	bool failed = nvme_controller_failed(controller);

	if (failed)
		*error = controller->failure;
	pthread_mutex_unlock(&controller->stop_lock);
	return failed ? -1 : 0;
}

int nvme_controller_fail(struct nvme_controller *controller, struct vn_error *cause)
{
	pthread_mutex_lock(&controller->stop_lock);
	if (!nvme_controller_failed(controller)) {
		bool evicted = eviction_happened(&controller->pci);

		if (evicted)
			describe_request(cause);
		controller->failure = *cause;
		atomic_store(&controller->failed, true);
		(evicted ? stop_after_eviction : stop)(controller);
		for (struct nvme_listener *each = controller->listeners; each; each = each->next)
			each->failed(each, cause);
	}
	return unlock_with_failure(controller, cause);
}

int nvme_controller_add_listener(struct nvme_controller *controller, struct nvme_listener *listener,
				 struct vn_error *error)
{
	pthread_mutex_lock(&controller->stop_lock);
	listener->next = controller->listeners;
	controller->listeners = listener;
	return unlock_with_failure(controller, error);
}

int nvme_controller_remove_listener(struct nvme_controller *controller,
				    struct nvme_listener *listener, struct vn_error *error)
{
	struct nvme_listener **link = &controller->listeners;

	pthread_mutex_lock(&controller->stop_lock);
	while (*link != listener)
		link = &(*link)->next;
	*link = listener->next;
	return unlock_with_failure(controller, error);
}

int nvme_controller_check(struct nvme_controller *controller, struct vn_error *error)
{
	if (nvme_controller_failed(controller) || nvme_read_health(controller, error))
		return nvme_controller_fail(controller, error);
	return 0;
}

int nvme_controller_timed_out(struct nvme_controller *controller, uint64_t timeout_ns,
			      struct vn_error *error)
{
	vn_error_set(error, ETIMEDOUT,
		     "a command did not complete within %g s, so the controller was stopped. "
		     "See dmesg for blocked DMA, or raise io_timeout.",
		     (double)timeout_ns / NS_PER_S);
	return nvme_controller_fail(controller, error);
}

int nvme_controller_bad_id(struct nvme_controller *controller, uint32_t tail,
			   struct vn_error *error)
{
	vn_error_set(error, EPROTO,
		     "a completion has the unknown or repeated command id %#x, so the controller "
		     "was stopped. Check the drive's firmware.",
		     tail & 0xffff);
	return nvme_controller_fail(controller, error);
}

static uint64_t give_device_back(struct service_task *task)
{
	struct vn_error cause;

	describe_request(&cause);
	nvme_controller_fail(OWNER_OF(task, struct nvme_controller, kernel_request), &cause);
	return SERVICE_NEVER;
}

static uint64_t look_for_eviction(struct service_task *task)
{
	if (eviction_happened(&OWNER_OF(task, struct nvme_controller, kernel_request)->pci))
		return give_device_back(task);
	return now_ns() + EVICTION_LOOK_NS;
}

static int attach(struct nvme_controller *controller, const struct pci_address *address,
		  enum iommu_choice choice, struct vn_error *error)
{
	struct pci_facts *facts = &controller->facts;

	if (pci_read_facts(address, facts, error))
		return -1;
	if (facts->class_code != NVME_CLASS_CODE)
		return vn_fail(error, ENODEV,
			       "not an NVMe controller: its PCI class is %06x. "
			       "List the controllers: fio-vfio-nvme devices.",
			       facts->class_code);
	const struct iommu_backend *backend = iommu_select_backend(facts, choice, error);
	if (!backend)
		return -1;
	controller->dma.address = *address;
	controller->dma.space = iommu_attach(backend, facts, &controller->pci, error);
	return controller->dma.space ? 0 : -1;
}

static int listen_to_kernel(struct nvme_controller *controller, struct vn_error *error)
{
	struct service_task *task = &controller->kernel_request;

	if (controller->pci.request_fd >= 0)
		*task = (struct service_task){ .run = give_device_back,
					       .eventfd = controller->pci.request_fd,
					       .due_ns = SERVICE_NEVER };
	else if (controller->pci.uio_fd >= 0)
		*task = (struct service_task){ .run = look_for_eviction, .eventfd = -1 };
	else
		return 0;
	if (!service_add(task, error))
		return 0;
	task->run = NULL;
	return -1;
}

static int start(struct nvme_controller *controller, struct vn_error *error)
{
	/* DMA stays off until the reset: a killed run may have left commands running. */
	if (pci_device_set_dma(&controller->pci, false, error) ||
	    nvme_read_capabilities(controller, error) || nvme_disable(controller, error))
		return -1;
	physical_release_leftovers(&controller->facts.address);
	if (nvme_queue_allocate(&controller->admin, &nvme_control_shape, &controller->dma,
				controller->facts.numa_node, error))
		return -1;
	nvme_set_doorbells(controller, &controller->admin, 0);
	if (pci_device_set_dma(&controller->pci, true, error) || nvme_enable(controller, error) ||
	    nvme_identify_controller(controller, error) || listen_to_kernel(controller, error))
		return nvme_controller_fail(controller, error);
	return 0;
}

static int release(struct nvme_controller *controller, struct vn_error *error)
{
	int result = nvme_queue_free(&controller->admin, error);

	if (controller->dma.space)
		iommu_detach(controller->dma.space, &controller->pci);
	pthread_mutex_destroy(&controller->admin_lock);
	pthread_mutex_destroy(&controller->zone_lock);
	pthread_mutex_destroy(&controller->stop_lock);
	free(controller->queue_in_use);
	free(controller);
	return result;
}

struct nvme_controller *nvme_controller_open(const struct pci_address *address,
					     enum iommu_choice choice, uint64_t timeout_ns,
					     struct vn_error *error)
{
	struct nvme_controller *controller = calloc(1, sizeof(*controller));
	struct vn_error secondary;

	if (!controller) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	pthread_mutex_init(&controller->admin_lock, NULL);
	pthread_mutex_init(&controller->zone_lock, NULL);
	pthread_mutex_init(&controller->stop_lock, NULL);
	controller->admin_timeout_ns = larger(timeout_ns, SHORTEST_ADMIN_TIMEOUT_NS);
	if (!attach(controller, address, choice, error) && !start(controller, error))
		return controller;
	release(controller, &secondary);
	return NULL;
}

static int shut_down(struct nvme_controller *controller, struct vn_error *error)
{
	if (controller->zone_queue.id &&
	    nvme_delete_queue(controller, &controller->zone_queue, error))
		return -1;
	if (nvme_controller_check(controller, error))
		return -1;
	if (nvme_shut_down(controller, error))
		return nvme_controller_fail(controller, error);
	return pci_device_set_dma(&controller->pci, false, error);
}

int nvme_controller_close(struct nvme_controller *controller, struct vn_error *error)
{
	struct vn_error secondary;

	if (controller->kernel_request.run)
		service_remove(&controller->kernel_request);
	if (!shut_down(controller, error))
		return release(controller, error);
	release(controller, &secondary);
	return -1;
}
