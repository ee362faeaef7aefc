#include "iommu/iova.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"

/* Low addresses stay unmapped, so that a stray null pointer in a command faults. */
#define LOWEST_IOVA MIB
/* No sum below can overflow under this. */
#define IOVA_LIMIT (UINT64_C(1) << 62)

static bool insert(struct iova_allocator *allocator, size_t index, iova_t start, iova_t end)
{
	struct iova_extent *free = realloc(allocator->free, (allocator->count + 1) * sizeof(*free));

	if (!free)
		return false;
	memmove(&free[index + 1], &free[index], (allocator->count - index) * sizeof(*free));
	free[index] = (struct iova_extent){ start, end };
	allocator->free = free;
	allocator->count++;
	return true;
}

static void erase(struct iova_allocator *allocator, size_t index)
{
	struct iova_extent *free = allocator->free;

	allocator->count--;
	memmove(&free[index], &free[index + 1], (allocator->count - index) * sizeof(*free));
}

bool iova_release(struct iova_allocator *allocator, iova_t start, uint64_t bytes)
{
	struct iova_extent *free = allocator->free;
	iova_t end = start + bytes;
	size_t next = 0;

	while (next < allocator->count && free[next].start < start)
		next++;
	bool joins_previous = next > 0 && free[next - 1].end == start;
	bool joins_next = next < allocator->count && free[next].start == end;

	if (joins_previous && joins_next) {
		free[next - 1].end = free[next].end;
		erase(allocator, next);
	} else if (joins_previous) {
		free[next - 1].end = end;
	} else if (joins_next) {
		free[next].start = start;
	} else {
		return insert(allocator, next, start, end);
	}
	return true;
}

bool iova_add_range(struct iova_allocator *allocator, iova_t first, iova_t last)
{
	iova_t start = align_up(smaller(larger(first, LOWEST_IOVA), IOVA_LIMIT), SMALL_PAGE);
	iova_t end = (smaller(last, IOVA_LIMIT - 1) + 1) & ~(SMALL_PAGE - 1);

	return start >= end || iova_release(allocator, start, end - start);
}

bool iova_exclude(struct iova_allocator *allocator, iova_t first, iova_t last)
{
	iova_t start = first & ~(SMALL_PAGE - 1);
	iova_t end = align_up(smaller(last, IOVA_LIMIT) + 1, SMALL_PAGE);

	for (size_t i = allocator->count; i--;) {
		struct iova_extent extent = allocator->free[i];

		if (extent.end <= start || extent.start >= end)
			continue;
		if (end < extent.end && !insert(allocator, i + 1, end, extent.end))
			return false;
		if (extent.start < start)
			allocator->free[i].end = start;
		else
			erase(allocator, i);
	}
	return true;
}

iova_t iova_allocate(struct iova_allocator *allocator, uint64_t bytes, uint64_t alignment)
{
	for (size_t i = 0; i < allocator->count; i++) {
		struct iova_extent extent = allocator->free[i];
		iova_t start = align_up(extent.start, alignment);

		if (!bytes || start >= extent.end || extent.end - start < bytes)
			continue;
		if (start + bytes < extent.end &&
		    !insert(allocator, i + 1, start + bytes, extent.end))
			return 0;
		if (start == extent.start)
			erase(allocator, i);
		else
			allocator->free[i].end = start;
		return start;
	}
	return 0;
}

uint64_t iova_free_bytes(const struct iova_allocator *allocator)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < allocator->count; i++)
		bytes += allocator->free[i].end - allocator->free[i].start;
	return bytes;
}

void iova_destroy(struct iova_allocator *allocator)
{
	free(allocator->free);
	*allocator = (struct iova_allocator){ 0 };
}
