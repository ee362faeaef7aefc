/*
 * Memory that is safe to give to a device by physical address.
 *
 * Nothing pins such memory, huge pages can migrate, and a killed process loses its memory
 * before the kernel stops its device. So the pages are pinned, and they belong to a hugetlbfs
 * file that has a name for each device that may reach it. A name goes only when its device has
 * stopped; after a kill, the next run on that device sees to it.
 */
#pragma once

#include "dma/memory.h"
#include "pci/address.h"

int physical_create_file(struct dma_memory *memory, struct vn_error *error);
int physical_pin_and_translate(struct dma_memory *memory, struct vn_error *error);
void physical_unpin(struct dma_memory *memory);

/* Fails if there is no hugetlbfs for this page size. */
int physical_check_mount(uint64_t page_size, struct vn_error *error);

/* Names the memory's file for a device. Returns the path, to unlink and free, or NULL. */
char *physical_hold_for(const struct dma_memory *memory, const struct pci_address *device,
			struct vn_error *error);

/* Removes what killed runs left for a device, which the caller owns and has stopped. */
void physical_release_leftovers(const struct pci_address *device);

/* Reads the physical addresses of `count` pages, `step` bytes apart. False without privilege. */
bool physical_read_addresses(const char *host, uint64_t step, uint64_t count, iova_t *addresses);
