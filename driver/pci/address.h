/* PCI addresses, in the spellings that users type. */
#pragma once

#include <stdbool.h>

struct pci_address {
	char name[20]; /* as in sysfs: 0000:01:00.0 */
};

/*
 * Reads one address from the start of `text`: 0000:01:00.0, 0000.01.00.0 or 01:00.0, with or
 * without a backslash before each colon. As in SPDK, each field has any number of digits, and a
 * function of 0 may be left out. Returns where the address ends, or NULL.
 */
const char *pci_address_parse(const char *text, struct pci_address *address);

bool pci_address_equal(const struct pci_address *a, const struct pci_address *b);
