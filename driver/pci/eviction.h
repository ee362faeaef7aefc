/*
 * VFIO asks for a device back and waits. uio just takes it, unannounced. Depending on the kernel,
 * a removal or the next driver also revokes the registers' mapping, and an access raises SIGBUS.
 */
#pragma once

#include "pci/device.h"

/* From here, losing the mapping makes the registers read as all ones. */
int eviction_guard(const struct pci_device *device, struct vn_error *error);
/* Does nothing for a device that is not guarded. */
void eviction_unguard(const struct pci_device *device);

/* Whether the device has left uio since it was opened. Always false under VFIO. */
bool eviction_happened(const struct pci_device *device);

/* Puts plain memory in place of the registers, so that no thread reaches the next owner's. */
void eviction_cut_off(const struct pci_device *device);
