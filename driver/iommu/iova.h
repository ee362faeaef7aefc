/* Hands out ranges of device addresses. For set-up only: it searches, and takes no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An address as the device uses it; physical where nothing translates. */
typedef uint64_t iova_t;

struct iova_extent {
	iova_t start, end; /* end is exclusive */
};

struct iova_allocator {
	struct iova_extent *free; /* sorted, and never adjacent */
	size_t count;
};

/* Adds one of the kernel's ranges; `last` is inclusive. False if out of memory. */
bool iova_add_range(struct iova_allocator *allocator, iova_t first, iova_t last);

/* Takes the pages of a range out of what is free. False if out of memory. */
bool iova_exclude(struct iova_allocator *allocator, iova_t first, iova_t last);

/* Returns 0, which is never handed out, if nothing fits. `alignment` is a power of two. */
iova_t iova_allocate(struct iova_allocator *allocator, uint64_t bytes, uint64_t alignment);

/* False if out of memory, which only loses the range. */
bool iova_release(struct iova_allocator *allocator, iova_t start, uint64_t bytes);

uint64_t iova_free_bytes(const struct iova_allocator *allocator);
void iova_destroy(struct iova_allocator *allocator);
