#include "probe.h"

#include <stdlib.h>

#include "devices.h"
#include "nvme/admin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct probe *probes;

static struct probe *describe(struct nvme_controller *controller, struct vn_error *error)
{
	uint32_t ids[NVME_MOST_LISTED_NAMESPACES];
	int count = nvme_list_namespaces(controller, ids, error);

	if (count < 0)
		return NULL;
	struct probe *probe =
		calloc(1, sizeof(*probe) + (size_t)count * sizeof(*probe->namespaces));
	if (!probe) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	probe->facts = controller->facts;
	probe->backend = controller->dma.space->backend;
	probe->limits = controller->dma.space->limits;
	probe->info = controller->info;
	probe->namespace_count = (unsigned int)count;
	for (int i = 0; i < count; i++)
		nvme_identify_namespace(controller, ids[i], &probe->namespaces[i].ns,
					&probe->namespaces[i].unusable);
	return probe;
}

static struct probe *add_probe(const struct pci_address *address, enum iommu_choice choice,
			       uint64_t timeout_ns, struct vn_error *error)
{
	struct device *device = device_acquire(address, choice, timeout_ns, error);
	struct vn_error secondary;

	if (!device)
		return NULL;
	struct probe *probe = describe(device->controller, error);
	if (device_release(device, probe ? error : &secondary) || !probe) {
		free(probe);
		return NULL;
	}
	probe->choice = choice;
	probe->next = probes;
	probes = probe;
	return probe;
}

const struct probe *probe_device(const struct pci_address *address, enum iommu_choice choice,
				 uint64_t timeout_ns, struct vn_error *error)
{
	struct probe *probe;

	pthread_mutex_lock(&lock);
	for (probe = probes; probe; probe = probe->next)
		if (probe->choice == choice && pci_address_equal(&probe->facts.address, address))
			break;
	if (!probe)
		probe = add_probe(address, choice, timeout_ns, error);
	pthread_mutex_unlock(&lock);
	return probe;
}
