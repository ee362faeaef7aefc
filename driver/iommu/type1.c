/* VFIO's type1 (v2) IOMMU. */
#include <linux/vfio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/textfile.h"
#include "base/units.h"
#include "iommu/backends.h"

static bool add_ranges(struct iommu_space *space, const char *capability)
{
	struct vfio_iommu_type1_info_cap_iova_range list;
	struct vfio_iova_range range;

	memcpy(&list, capability, sizeof(list));
	for (size_t i = 0; i < list.nr_iovas; i++) {
		memcpy(&range, capability + sizeof(list) + i * sizeof(range), sizeof(range));
		if (!iova_add_range(&space->iovas, range.start, range.end))
			return false;
	}
	return true;
}

/* Capabilities are copied out because older kernels do not align them. */
static int read_capabilities(struct iommu_space *space, const char *info, uint32_t offset,
			     struct vn_error *error)
{
	struct vfio_iommu_type1_info_dma_avail available;
	struct vfio_info_cap_header header;

	for (; offset; offset = header.next) {
		memcpy(&header, info + offset, sizeof(header));
		if (header.id == VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE &&
		    !add_ranges(space, info + offset))
			return vn_out_of_memory(error);
		if (header.id == VFIO_IOMMU_TYPE1_INFO_DMA_AVAIL) {
			memcpy(&available, info + offset, sizeof(available));
			space->limits.mappings = available.avail;
		}
	}
	if (!space->iovas.count)
		return vn_fail(error, ENOTSUP,
			       "the kernel reports no usable IOVA range. Use Linux 5.10 or later.");
	return 0;
}

static int read_limits(struct iommu_space *space, const struct pci_facts *facts,
		       struct vn_error *error)
{
	union {
		struct vfio_iommu_type1_info head;
		char bytes[4096];
	} info = { .bytes = { 0 } };
	char disabled[4];

	info.head.argsz = sizeof(info);
	if (ioctl(space->fd, VFIO_IOMMU_GET_INFO, &info))
		return vn_fail(error, errno, "VFIO did not describe the IOMMU: %s.",
			       strerror(errno));
	space->limits.mappings = UINT64_MAX;
	space->limits.page_sizes = iommu_is_paravirtual(facts) ? 0 : info.head.iova_pgsizes;
	read_text(disabled, sizeof(disabled),
		  "/sys/module/vfio_iommu_type1/parameters/disable_hugepages");
	if (disabled[0] == 'Y')
		space->limits.page_sizes = base_page_size;
	return read_capabilities(space, info.bytes,
				 info.head.flags & VFIO_IOMMU_INFO_CAPS ? info.head.cap_offset : 0,
				 error);
}

static int type1_attach(struct iommu_space *space, const struct pci_facts *facts,
			struct pci_device *device, struct vn_error *error)
{
	if (vfio_group_attach(space, facts, VFIO_TYPE1v2_IOMMU, device, error))
		return -1;
	return space->devices ? 0 : read_limits(space, facts, error);
}

static int type1_map(struct iommu_space *space, void *host, iova_t iova, uint64_t bytes,
		     enum iommu_access access)
{
	struct vfio_iommu_type1_dma_map map = {
		.argsz = sizeof(map),
		.flags = (access & IOMMU_DEVICE_READS ? VFIO_DMA_MAP_FLAG_READ : 0) |
			 (access & IOMMU_DEVICE_WRITES ? VFIO_DMA_MAP_FLAG_WRITE : 0),
		.vaddr = (uintptr_t)host,
		.iova = iova,
		.size = bytes,
	};

	return ioctl(space->fd, VFIO_IOMMU_MAP_DMA, &map);
}

static int type1_unmap(struct iommu_space *space, iova_t iova, uint64_t bytes, uint64_t *removed)
{
	struct vfio_iommu_type1_dma_unmap unmap = { .argsz = sizeof(unmap),
						    .iova = iova,
						    .size = bytes };
	int result = ioctl(space->fd, VFIO_IOMMU_UNMAP_DMA, &unmap);

	*removed = unmap.size;
	return result;
}

const struct iommu_backend iommu_type1 = {
	.name = "type1",
	.translates = true,
	.attach = type1_attach,
	.map = type1_map,
	.unmap = type1_unmap,
};
