/* What sysfs says about a device. Reading it touches no hardware. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "pci/address.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

enum pci_domain {
	PCI_DOMAIN_OFF,		/* no IOMMU */
	PCI_DOMAIN_PASSTHROUGH, /* an IOMMU that passes physical addresses */
	PCI_DOMAIN_TRANSLATED,
};

struct pci_facts {
	struct pci_address address;
	uint32_t class_code;
	char driver[40];	/* empty if unbound */
	int group;		/* or -1 */
	int numa_node;		/* or -1 */
	enum pci_domain domain; /* as user space will find it, with this driver */
};

int pci_read_facts(const struct pci_address *address, struct pci_facts *facts,
		   struct vn_error *error);
