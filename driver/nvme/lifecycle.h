/* Takes a controller from reset to ready, and shuts it down. */
#pragma once

#include "nvme/controller.h"

/* Resets, enables and identifies the controller. Returns NULL on failure. */
struct nvme_controller *nvme_controller_open(const struct pci_address *address,
					     enum iommu_choice choice, uint64_t timeout_ns,
					     struct vn_error *error);

/* Shuts it down and frees it. Its I/O queues must have been deleted. */
int nvme_controller_close(struct nvme_controller *controller, struct vn_error *error);
