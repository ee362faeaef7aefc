/*
 * Memory that is safe to give to a device by physical address.
 *
 * Nothing pins such memory, huge pages can migrate, and a killed process loses its memory
 * before the kernel stops its device. So the pages are pinned, and they belong to a hugetlbfs
 * file that has a name for each device that may reach it. A name goes only when its device has
 * stopped; after a kill, the next run on that device sees to it.
 */
#pragma once

#include "base/error.h"
#include "iommu/iova.h"
#include "pci/address.h"

struct physical_memory {
	iova_t *pages; /* the address of each */
	int file_fd, pin_fd;
};

int physical_create_file(struct physical_memory *memory, uint64_t bytes, uint64_t page_size,
			 struct vn_error *error);
/* `host` is where the file is mapped. */
int physical_pin_and_translate(struct physical_memory *memory, char *host, uint64_t bytes,
			       uint64_t page_size, struct vn_error *error);
void physical_unpin(struct physical_memory *memory);

/* Fails if there is no hugetlbfs for this page size. */
int physical_check_mount(uint64_t page_size, struct vn_error *error);

/* Names the memory's file for a device. Returns the path, to unlink and free, or NULL. */
char *physical_hold_for(const struct physical_memory *memory, uint64_t page_size,
			const struct pci_address *device, struct vn_error *error);

/* Removes what killed runs left for a device, which the caller owns and has stopped. */
void physical_release_leftovers(const struct pci_address *device);

/* Reads the physical addresses of `count` pages, `step` bytes apart. False without privilege. */
bool physical_read_addresses(const char *host, uint64_t step, uint64_t count, iova_t *addresses);
