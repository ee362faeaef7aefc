/* What is known about a device without keeping it open. Each is looked at once in a run. */
#pragma once

#include "iommu/space.h"
#include "nvme/identify.h"

struct probed_namespace {
	struct nvme_namespace ns;
	struct vn_error unusable; /* matters only to a job that uses this namespace */
};

struct probe {
	struct probe *next;
	enum iommu_choice choice;
	struct pci_facts facts;
	const struct iommu_backend *backend;
	struct iommu_limits limits;
	struct nvme_controller_info info;
	unsigned int namespace_count;
	struct probed_namespace namespaces[];
};

/* The result lasts as long as the process. NULL on failure. */
const struct probe *probe_device(const struct pci_address *address, enum iommu_choice choice,
				 uint64_t timeout_ns, struct vn_error *error);
