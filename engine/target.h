/* The namespaces that a filename= names. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "pci/address.h"

#define MAX_TARGETS 256

struct target {
	struct pci_address address;
	uint32_t nsid; /* 0 if not named */
};

struct target_list {
	struct target targets[MAX_TARGETS];
	unsigned int count;
};

/* Appends the targets in `text`, which are joined by colons. */
int target_list_parse(struct target_list *list, const char *text, struct vn_error *error);
