/* The two routes to a device that uses physical addresses. Neither maps or pins anything. */
#include <linux/vfio.h>

#include "iommu/backends.h"

static int noiommu_attach(struct iommu_space *space, const struct pci_facts *facts,
			  struct pci_device *device, struct vn_error *error)
{
	return vfio_group_attach(space, facts, VFIO_NOIOMMU_IOMMU, device, error);
}

static int uio_attach(struct iommu_space *space, const struct pci_facts *facts,
		      struct pci_device *device, struct vn_error *error)
{
	(void)space;
	return pci_device_from_uio(device, facts, error);
}

const struct iommu_backend iommu_vfio_noiommu = { .name = "vfio-noiommu",
						  .attach = noiommu_attach };
const struct iommu_backend iommu_uio = { .name = "uio", .attach = uio_attach };
