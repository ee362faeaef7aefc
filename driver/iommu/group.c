/* VFIO's container and group, and why the kernel refuses a group. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/vfio.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/descriptor.h"
#include "base/textfile.h"
#include "iommu/backends.h"

#define CONTAINER "/dev/vfio/vfio"

static bool leaves_dma_alone(const char *driver)
{
	return !driver[0] || strstr(driver, "vfio") || !strcmp(driver, "pci-stub") ||
	       !strcmp(driver, "pcieport");
}

/* The engine cannot tell what uses the other devices, so it never suggests unbinding one. */
static const char *remedy_for_group(bool has_vmd)
{
	if (has_vmd)
		return "The drive is behind Intel VMD, which puts all its drives in one group. Do not "
		       "unbind vmd: every drive behind it would go, perhaps the boot disk too. Switch "
		       "VMD off for this slot in the firmware's set-up, or use a slot without it.";
	return "Those devices may be in use, so leave them bound. Move the drive to a slot with a "
	       "group of its own, or see what fio-vfio-nvme doctor says about them.";
}

int iommu_check_viable(const struct pci_facts *facts, struct vn_error *error)
{
	char path[80], driver[40], culprits[400] = "";
	const struct dirent *entry;
	bool has_vmd = false;

	snprintf(path, sizeof(path), "/sys/kernel/iommu_groups/%d/devices", facts->group);
	DIR *members = opendir(path);
	if (!members)
		return 0;
	while ((entry = readdir(members))) {
		size_t used = strlen(culprits);

		read_link_name(driver, sizeof(driver), "%s/%s/driver", path, entry->d_name);
		has_vmd |= !strcmp(driver, "vmd");
		if (!leaves_dma_alone(driver))
			snprintf(culprits + used, sizeof(culprits) - used, "%s%.20s is bound to %s",
				 used ? ", " : "", entry->d_name, driver);
	}
	closedir(members);
	if (!culprits[0])
		return 0;
	return vn_fail(error, EPERM, "IOMMU group %d is not viable: %s. %s", facts->group, culprits,
		       remedy_for_group(has_vmd));
}

int iommu_fail_unsafe_interrupts(struct vn_error *error, const char *module)
{
	return vn_fail(error, EPERM,
		       "the IOMMU has no interrupt remapping. Enable it in the firmware, or accept "
		       "the risk: echo 1 > /sys/module/%s/parameters/allow_unsafe_interrupts.",
		       module);
}

bool iommu_is_paravirtual(const struct pci_facts *facts)
{
	char parent[32];

	read_link_name(parent, sizeof(parent), PCI_DEVICES "/%s/iommu/device", facts->address.name);
	return !strncmp(parent, "virtio", strlen("virtio"));
}

bool iommufd_find_node(const struct pci_facts *facts, char *path, size_t size)
{
	const char *name = facts->address.name;
	char node[24], numbers[24];

	if (!find_entry(node, sizeof(node), "vfio", PCI_DEVICES "/%s/vfio-dev", name))
		return false;
	snprintf(path, size, "/dev/vfio/devices/%s", node);
	return read_text(numbers, sizeof(numbers), PCI_DEVICES "/%s/vfio-dev/%s/dev", name, node);
}

/* A process that uses iommufd keeps the group busy through the device's own node. */
static int fail_open_group(const struct pci_facts *facts, const char *path, int code,
			   struct vn_error *error)
{
	char node[64];
	bool through_node = code == EBUSY && iommufd_find_node(facts, node, sizeof(node)) &&
			    descriptor_find_holder(node);

	return pci_fail_open(error, through_node ? node : path, code);
}

static int open_container(struct iommu_space *space, const struct pci_facts *facts, int type,
			  struct vn_error *error)
{
	char path[40];

	snprintf(path, sizeof(path), "/dev/vfio/%s%d", type == VFIO_NOIOMMU_IOMMU ? "noiommu-" : "",
		 facts->group);
	space->group_fd = descriptor_open(path, O_RDWR);
	if (space->group_fd < 0)
		return fail_open_group(facts, path, errno, error);
	space->fd = descriptor_open(CONTAINER, O_RDWR);
	if (space->fd < 0)
		return pci_fail_open(error, CONTAINER, errno);

	if (ioctl(space->group_fd, VFIO_GROUP_SET_CONTAINER, &space->fd)) {
		int code = errno;

		if (iommu_check_viable(facts, error))
			return -1;
		return vn_fail(error, code, "VFIO refused IOMMU group %d: %s. See dmesg.",
			       facts->group, strerror(code));
	}
	if (!ioctl(space->fd, VFIO_SET_IOMMU, (unsigned long)type))
		return 0;
	if (errno == EPERM && type != VFIO_NOIOMMU_IOMMU)
		return iommu_fail_unsafe_interrupts(error, "vfio_iommu_type1");
	return vn_fail(error, errno,
		       "VFIO cannot set up the IOMMU: %s. Load vfio_iommu_type1, and see dmesg.",
		       strerror(errno));
}

int vfio_group_attach(struct iommu_space *space, const struct pci_facts *facts, int type,
		      struct pci_device *device, struct vn_error *error)
{
	if (!space->devices && open_container(space, facts, type, error))
		return -1;
	int fd = UNSHARED_FD(ioctl(space->group_fd, VFIO_GROUP_GET_DEVICE_FD, facts->address.name));
	if (fd < 0)
		return vn_fail(error, errno, "VFIO did not open the device: %s. See dmesg.",
			       strerror(errno));
	return pci_device_from_vfio(device, fd, error);
}
