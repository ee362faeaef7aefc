#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Two lines, because CPUs fetch them in pairs. */
#define CACHE_ALIGNMENT 128

struct size_text format_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct size_text size;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024; unit++)
		value /= 1024;
	snprintf(size.text, sizeof(size.text), "%.4g %s", value, units[unit]);
	return size;
}

void *cache_aligned_alloc(size_t bytes)
{
	size_t whole = align_up(bytes, CACHE_ALIGNMENT);
	void *memory = aligned_alloc(CACHE_ALIGNMENT, whole);

	return memory ? memset(memory, 0, whole) : NULL;
}
