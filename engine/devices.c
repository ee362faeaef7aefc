#include "devices.h"

#include <stdlib.h>
#include <string.h>

#include "nvme/admin.h"

/* Entries are never removed, so each can have a lock that outlives its controller. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices;

static struct device *find_or_add(const struct pci_address *address)
{
	struct device *device;

	pthread_mutex_lock(&list_lock);
	for (device = devices; device; device = device->next)
		if (pci_address_equal(&device->address, address))
			break;
	if (!device && (device = malloc(sizeof(*device)))) {
		*device = (struct device){ .address = *address,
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

struct device *device_acquire(const struct pci_address *address, enum iommu_choice choice,
			      uint64_t timeout_ns, struct vn_error *error)
{
	struct device *device = find_or_add(address);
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

int device_release(struct device *device, struct vn_error *error)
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

static struct channel *add_channel(struct device *device, const struct nvme_queue_shape *shape,
				   unsigned int seats, struct vn_error *error)
{
	struct channel *channel = cache_aligned_alloc(sizeof(*channel));

	if (!channel) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	*channel = (struct channel){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .seats = seats,
				     .next = device->channels };
	if (nvme_create_queue(device->controller, &channel->queue, shape, error)) {
		free(channel);
		return NULL;
	}
	device->channels = channel;
	return channel;
}

struct channel *device_join_channel(struct device *device, const struct nvme_queue_shape *shape,
				    unsigned int seats, struct vn_error *error)
{
	struct channel *channel;

	pthread_mutex_lock(&device->lock);
	for (channel = device->channels; channel; channel = channel->next)
		if (channel->seats == seats && channel->taken < seats &&
		    !memcmp(&channel->queue.shape, shape, sizeof(*shape)))
			break;
	if (!channel)
		channel = add_channel(device, shape, seats, error);
	if (channel)
		channel->taken++;
	pthread_mutex_unlock(&device->lock);
	return channel;
}

int device_leave_channel(struct device *device, struct channel *channel, struct vn_error *error)
{
	struct channel **link = &device->channels;
	int result = 0;

	pthread_mutex_lock(&device->lock);
	if (!--channel->taken) {
		while (*link != channel)
			link = &(*link)->next;
		*link = channel->next;
		result = nvme_delete_queue(device->controller, &channel->queue, error);
		pthread_mutex_destroy(&channel->lock);
		free(channel);
	}
	pthread_mutex_unlock(&device->lock);
	return result;
}
