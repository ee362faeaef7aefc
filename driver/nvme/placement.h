/* Flexible data placement (Base 2.1, 8.1.10): the placement ids that a write may name. */
#pragma once

#include "nvme/controller.h"

/* As many as one page of Reclaim Unit Handle Status describes. */
#define NVME_MAX_PLACEMENT_IDS 127

struct nvme_placement_ids {
	uint32_t total; /* that the namespace has */
	uint32_t count; /* of those, listed here; at least one */
	uint16_t ids[NVME_MAX_PLACEMENT_IDS];
};

/* Fails, with the remedy, if the controller lacks placement or it is switched off. */
int nvme_list_placement_ids(struct nvme_controller *controller, const struct nvme_namespace *ns,
			    struct nvme_placement_ids *list, struct vn_error *error);
