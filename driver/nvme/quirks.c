/*
 * The ids are facts from Linux 6.12 (nvme_id_table, and the PCI reset quirks) and from SPDK's
 * nvme_quirks.c. What is safe on every drive is done for all, and has no row here.
 */
#include "nvme/quirks.h"

#include "base/units.h"

/* PCI ids: the vendor's in the upper half, and the device's in the lower. */
#define IDS(...) ((const uint32_t[]){ __VA_ARGS__, 0 })

/* clang-format off */
static const struct {
	enum nvme_quirk quirk;
	const char *name;
	const uint32_t *ids;
} quirks[] = {
	/* Intel P3x00 and P4x00, Solidigm P44 Pro: not ready when VFIO's function reset returns. */
	{ NVME_QUIRK_PAUSE_AFTER_FUNCTION_RESET, "pause-after-function-reset",
	  IDS(0x80860953, 0x80860a53, 0x80860a54, 0x025ef1ac) },
	/* Samsung PM1725, Seagate, HGST, Memblaze: an early look at the status spoils a reset. */
	{ NVME_QUIRK_PAUSE_AFTER_DISABLE, "pause-after-disable",
	  IDS(0x144da821, 0x144da822, 0x144da826, 0x1bb10100, 0x1c580003, 0x1c580023, 0x1c5f0540) },
	/* Samsung PM1725: some report a largest queue of 0, and work with 64 entries. */
	{ NVME_QUIRK_ZERO_QUEUE_SIZE, "zero-queue-size",
	  IDS(0x144da821, 0x144da822) },
	/* Intel P3x00 to P5x00: slow with rings of fewer than 1024 entries. */
	{ NVME_QUIRK_LARGE_RINGS, "large-rings",
	  IDS(0x80860953, 0x80860a53, 0x80860a54, 0x80860a55, 0x80860b60) },
	/* Intel P3x00 and P4x00: slow when a command crosses a multiple of the transfer limit. */
	{ NVME_QUIRK_STRIPES, "stripes",
	  IDS(0x80860953, 0x80860a53, 0x80860a54, 0x80860a55) },
	/* Mostly client drives: they announce Write Zeroes, and then hang or get it wrong. */
	{ NVME_QUIRK_BROKEN_WRITE_ZEROES, "broken-write-zeroes",
	  IDS(0x8086f1a5, 0x144da809, 0x144da80b, 0x144da822, 0x15b72001, 0x19875019, 0x19875021,
	      0x1c5c1504, 0x1c5c1d59, 0x1cc46302, 0x1cc46303, 0x1d972263, 0x26465016, 0x26465018,
	      0x2646501a, 0x2646501b, 0x2646501e, 0x2646502f) },
	/* It refuses the list of active namespaces that its version requires. */
	{ NVME_QUIRK_NO_NAMESPACE_LIST, "no-namespace-list", NULL },
	/* It has no volatile write cache, so Linux would send it no Flush either. */
	{ NVME_QUIRK_NO_FLUSH, "no-flush", NULL },
};
/* clang-format on */

uint32_t nvme_quirks_of(uint16_t vendor_id, uint16_t device_id)
{
	uint32_t found = 0;

	for (size_t i = 0; i < COUNT_OF(quirks); i++)
		for (const uint32_t *id = quirks[i].ids; id && *id; id++)
			if (*id == ((uint32_t)vendor_id << 16 | device_id))
				found |= quirks[i].quirk;
	return found;
}

const char *nvme_quirk_name(uint32_t quirk)
{
	for (size_t i = 0; i < COUNT_OF(quirks); i++)
		if (quirks[i].quirk == quirk)
			return quirks[i].name;
	return NULL;
}
