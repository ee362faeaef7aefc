/* End-to-end protection information, made and checked by the host (NVM 5.2). */
#pragma once

#include "nvme/identify.h"

struct nvme_protection {
	bool by_controller; /* PRACT */
	uint32_t checks;    /* NVME_CHECK_ bits */
	uint16_t application_tag, application_mask;
};

/* Consecutive blocks in memory. `metadata` is NULL where it follows each block's data. */
struct nvme_blocks {
	uint8_t *data, *metadata;
	uint64_t lba, count;
};

/* The bits of an LBA that make its reference tag; type 3 has none. */
uint64_t nvme_reference_mask(const struct nvme_namespace *ns);

void nvme_protect(const struct nvme_namespace *ns, const struct nvme_protection *protection,
		  const struct nvme_blocks *blocks);

/* Returns 0, or the status that a controller gives for the same fault. */
uint16_t nvme_check_protection(const struct nvme_namespace *ns,
			       const struct nvme_protection *protection,
			       const struct nvme_blocks *blocks);
