/* Drives that need other treatment than the specification gives. */
#pragma once

#include <stdint.h>

enum nvme_quirk {
	NVME_QUIRK_PAUSE_AFTER_FUNCTION_RESET = 1 << 0,
	NVME_QUIRK_PAUSE_AFTER_DISABLE = 1 << 1,
	NVME_QUIRK_ZERO_QUEUE_SIZE = 1 << 2,
	NVME_QUIRK_LARGE_RINGS = 1 << 3,
	NVME_QUIRK_STRIPES = 1 << 4,
	NVME_QUIRK_BROKEN_WRITE_ZEROES = 1 << 5,
	/* These two are found by asking the drive. */
	NVME_QUIRK_NO_NAMESPACE_LIST = 1 << 6,
	NVME_QUIRK_NO_FLUSH = 1 << 7,
};

uint32_t nvme_quirks_of(uint16_t vendor_id, uint16_t device_id);

/* The name of one quirk, as the stats give it. */
const char *nvme_quirk_name(uint32_t quirk);
