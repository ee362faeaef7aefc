/* What sysfs says about a device. Reading it touches no hardware. */
#pragma once

#include <stdbool.h>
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
	uint16_t vendor_id, device_id;
	uint64_t bar_address;	/* physical, of the registers */
	char driver[40];	/* empty if unbound */
	int group;		/* or -1 */
	int numa_node;		/* or -1 */
	enum pci_domain domain; /* as user space will find it, with this driver */
};

int pci_read_facts(const struct pci_address *address, struct pci_facts *facts,
		   struct vn_error *error);

/* Visits the memory behind every BAR and bridge window in the machine, until `visit` says false. */
bool pci_each_window(bool (*visit)(void *context, uint64_t first, uint64_t last), void *context);
