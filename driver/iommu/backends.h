/* The back ends, and what they share. */
#pragma once

#include "iommu/space.h"

extern const struct iommu_backend iommu_type1, iommu_iommufd, iommu_vfio_noiommu, iommu_uio;

/* Opens a device through its group. The first one puts the group in a container of `type`. */
int vfio_group_attach(struct iommu_space *space, const struct pci_facts *facts, int type,
		      struct pci_device *device, struct vn_error *error);

/* Fails, naming them, if other devices in the group have drivers that do their own DMA. */
int iommu_check_viable(const struct pci_facts *facts, struct vn_error *error);

int iommu_fail_unsafe_interrupts(struct vn_error *error, const char *module);

/* The device's own node under /dev/vfio/devices; false if the kernel makes none. */
bool iommufd_find_node(const struct pci_facts *facts, char *path, size_t size);

/* Whether the IOMMU is virtio's, whose entries are the host's business. */
bool iommu_is_paravirtual(const struct pci_facts *facts);
