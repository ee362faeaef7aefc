/* The settings of a drive that change a measurement. */
#pragma once

#include <stdbool.h>

enum nvme_write_cache {
	NVME_CACHE_KEEP,
	NVME_CACHE_ON,
	NVME_CACHE_OFF,
};

/* All zero leaves the drive as its reset does. */
struct nvme_settings {
	enum nvme_write_cache write_cache;
	bool sets_power_state;
	unsigned int power_state;
	bool host_memory;
};

static inline bool nvme_settings_equal(const struct nvme_settings *a, const struct nvme_settings *b)
{
	return a->write_cache == b->write_cache && a->host_memory == b->host_memory &&
	       a->sets_power_state == b->sets_power_state && a->power_state == b->power_state;
}

#define NVME_UNKNOWN (-1)

/* What the drive says is in effect. The numbers can be NVME_UNKNOWN. */
struct nvme_state {
	int write_cache, apst; /* 1 is on */
	int power_state;
	bool host_memory;
};
