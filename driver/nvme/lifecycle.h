/* Takes a controller from reset to ready, and shuts it down. */
#pragma once

#include "nvme/controller.h"

/* Resets, enables and identifies the controller. Returns NULL on failure. */
struct nvme_controller *nvme_controller_open(const struct pci_address *address,
					     enum iommu_choice choice, uint64_t timeout_ns,
					     struct vn_error *error);

/* How long to wait for admin commands. While no other thread uses the controller. */
void nvme_controller_set_timeout(struct nvme_controller *controller, uint64_t timeout_ns);

/* For a controller that nobody uses now: frees its queue for zones, and checks its health. */
int nvme_controller_rest(struct nvme_controller *controller, struct vn_error *error);

/*
 * Puts its settings back, shuts it down and frees it. Its I/O queues must have been deleted. Also
 * after a failure it does no more DMA.
 */
int nvme_controller_close(struct nvme_controller *controller, struct vn_error *error);
