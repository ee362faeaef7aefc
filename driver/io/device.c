#include "io/device.h"

#include <stdlib.h>
#include <string.h>

#include "nvme/admin.h"
#include "nvme/lifecycle.h"

/* Entries are never removed, so each can have a lock that outlives its controller. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct io_device *devices;

static struct io_device *find_or_add(const struct pci_address *address)
{
	struct io_device *device;

	pthread_mutex_lock(&list_lock);
	for (device = devices; device; device = device->next)
		if (pci_address_equal(&device->address, address))
			break;
	if (!device && (device = malloc(sizeof(*device)))) {
		*device = (struct io_device){ .address = *address,
					      .lock = PTHREAD_MUTEX_INITIALIZER,
					      .next = devices };
		devices = device;
	}
	pthread_mutex_unlock(&list_lock);
	return device;
}

static int check_backend(const struct nvme_controller *controller, enum iommu_choice choice,
			 struct vn_error *error)
{
	const struct iommu_backend *wanted =
		iommu_select_backend(&controller->facts, choice, error);
	const struct iommu_backend *open = controller->dma.space->backend;

	if (wanted && wanted != open)
		return vn_fail(error, EBUSY, "another job is using it through %s, not %s.",
			       open->name, wanted->name);
	return wanted ? 0 : -1;
}

struct io_device *io_device_acquire(const struct pci_address *address, enum iommu_choice choice,
				    uint64_t timeout_ns, struct vn_error *error)
{
	struct io_device *device = find_or_add(address);
	bool usable;

	if (!device) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	pthread_mutex_lock(&device->lock);
	if (device->users) {
		usable = !check_backend(device->controller, choice, error);
	} else {
		device->controller = nvme_controller_open(address, choice, timeout_ns, error);
		usable = device->controller;
	}
	device->users += usable;
	pthread_mutex_unlock(&device->lock);
	return usable ? device : NULL;
}

int io_device_release(struct io_device *device, struct vn_error *error)
{
	int result = 0;

	pthread_mutex_lock(&device->lock);
	if (!--device->users) {
		result = nvme_controller_close(device->controller, error);
		device->controller = NULL;
	}
	pthread_mutex_unlock(&device->lock);
	return result;
}

static struct io_qpair *add_qpair(struct io_device *device, const struct nvme_queue_shape *shape,
				  unsigned int max_jobs, struct vn_error *error)
{
	struct io_qpair *qpair = cache_aligned_alloc(sizeof(*qpair));

	if (!qpair) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	*qpair = (struct io_qpair){ .lock = PTHREAD_MUTEX_INITIALIZER,
				    .max_jobs = max_jobs,
				    .next = device->qpairs };
	if (nvme_create_queue(device->controller, &qpair->queue, shape, error)) {
		free(qpair);
		return NULL;
	}
	device->qpairs = qpair;
	return qpair;
}

struct io_qpair *io_qpair_join(struct io_device *device, const struct nvme_queue_shape *shape,
			       unsigned int max_jobs, struct vn_error *error)
{
	struct io_qpair *qpair;

	pthread_mutex_lock(&device->lock);
	for (qpair = device->qpairs; qpair; qpair = qpair->next)
		if (qpair->max_jobs == max_jobs && qpair->jobs < max_jobs &&
		    !memcmp(&qpair->queue.shape, shape, sizeof(*shape)))
			break;
	if (!qpair)
		qpair = add_qpair(device, shape, max_jobs, error);
	if (qpair)
		qpair->jobs++;
	pthread_mutex_unlock(&device->lock);
	return qpair;
}

int io_qpair_leave(struct io_device *device, struct io_qpair *qpair, struct vn_error *error)
{
	struct io_qpair **link = &device->qpairs;
	int result = 0;

	pthread_mutex_lock(&device->lock);
	if (!--qpair->jobs) {
		while (*link != qpair)
			link = &(*link)->next;
		*link = qpair->next;
		result = nvme_delete_queue(device->controller, &qpair->queue, error);
		pthread_mutex_destroy(&qpair->lock);
		free(qpair);
	}
	pthread_mutex_unlock(&device->lock);
	return result;
}
