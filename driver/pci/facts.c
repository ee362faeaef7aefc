#include "pci/facts.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/textfile.h"

#define IORESOURCE_MEM 0x200

static enum pci_domain read_domain(const struct pci_facts *facts)
{
	const char *name = facts->address.name;
	char text[32];

	/* VFIO's no-IOMMU mode makes up a group. */
	read_text(text, sizeof(text), PCI_DEVICES "/%s/iommu_group/name", name);
	if (facts->group < 0 || !strcmp(text, "vfio-noiommu"))
		return PCI_DOMAIN_OFF;
	/* VFIO replaces the group's default domain with a translating one. */
	if (!strcmp(facts->driver, "vfio-pci"))
		return PCI_DOMAIN_TRANSLATED;
	read_text(text, sizeof(text), PCI_DEVICES "/%s/iommu_group/type", name);
	return strcmp(text, "identity") ? PCI_DOMAIN_TRANSLATED : PCI_DOMAIN_PASSTHROUGH;
}

int pci_read_facts(const struct pci_address *address, struct pci_facts *facts,
		   struct vn_error *error)
{
	const char *name = address->name;
	char text[32];

	*facts = (struct pci_facts){ .address = *address, .group = -1, .numa_node = -1 };
	if (!read_text(text, sizeof(text), PCI_DEVICES "/%s/class", name))
		return vn_fail(error, ENODEV,
			       "no such PCI device. List the controllers: fio-vfio-nvme devices.");
	facts->class_code = (uint32_t)strtoul(text, NULL, 16);
	read_text(text, sizeof(text), PCI_DEVICES "/%s/vendor", name);
	facts->vendor_id = (uint16_t)strtoul(text, NULL, 16);
	read_text(text, sizeof(text), PCI_DEVICES "/%s/device", name);
	facts->device_id = (uint16_t)strtoul(text, NULL, 16);
	read_text(text, sizeof(text), PCI_DEVICES "/%s/resource", name);
	facts->bar_address = strtoull(text, NULL, 16);
	read_link_name(facts->driver, sizeof(facts->driver), PCI_DEVICES "/%s/driver", name);
	if (read_link_name(text, sizeof(text), PCI_DEVICES "/%s/iommu_group", name))
		facts->group = (int)strtol(text, NULL, 10);
	if (read_text(text, sizeof(text), PCI_DEVICES "/%s/numa_node", name))
		facts->numa_node = (int)strtol(text, NULL, 10);
	facts->domain = read_domain(facts);
	return 0;
}

bool pci_each_window(bool (*visit)(void *context, uint64_t first, uint64_t last), void *context)
{
	DIR *devices = opendir(PCI_DEVICES);
	const struct dirent *entry;
	bool going = devices;
	char text[4096];

	while (going && (entry = readdir(devices))) {
		/* A line has the first and last address, and flags. A bridge's windows come last.
		 */
		read_text(text, sizeof(text), PCI_DEVICES "/%s/resource", entry->d_name);
		for (char *at = text, *line = NULL; going && at != line;) {
			line = at;
			uint64_t first = strtoull(at, &at, 16);
			uint64_t last = strtoull(at, &at, 16);

			if (strtoull(at, &at, 16) & IORESOURCE_MEM && first < last)
				going = visit(context, first, last);
		}
	}
	if (devices)
		closedir(devices);
	return going;
}
