/* Zone management. It uses one I/O queue of the controller's, made on first use. */
#pragma once

#include "nvme/admin.h"

#define NVME_ZONES_PER_REPORT 63

enum nvme_zone_state {
	NVME_ZONE_EMPTY = 0x1,
	NVME_ZONE_IMPLICITLY_OPEN = 0x2,
	NVME_ZONE_EXPLICITLY_OPEN = 0x3,
	NVME_ZONE_CLOSED = 0x4,
	NVME_ZONE_READ_ONLY = 0xd,
	NVME_ZONE_FULL = 0xe,
	NVME_ZONE_OFFLINE = 0xf,
};

enum nvme_zone_action {
	NVME_ZONE_FINISH = 2,
	NVME_ZONE_RESET = 4,
};

struct nvme_zone {
	uint64_t lba, capacity, write_pointer;
	enum nvme_zone_state state;
};

struct nvme_queue_shape nvme_zone_queue_shape(const struct nvme_controller_info *info);

/* Runs a management command on that queue, and waits for it. */
int nvme_manage(struct nvme_controller *controller, struct nvme_call *call, struct vn_error *error);

/* Sets `max_append_bytes`, for a controller with zones. Fails only if the controller does. */
int nvme_identify_append(struct nvme_controller *controller, struct nvme_controller_info *info,
			 struct vn_error *error);

/* Describes zones from the one that holds `lba`. Returns how many, at least one, or -1. */
int nvme_report_zones(struct nvme_controller *controller, const struct nvme_namespace *ns,
		      uint64_t lba, struct nvme_zone zones[NVME_ZONES_PER_REPORT],
		      struct vn_error *error);
int nvme_parse_zone_report(const uint8_t *data, const struct nvme_namespace *ns, uint64_t lba,
			   struct nvme_zone zones[NVME_ZONES_PER_REPORT], struct vn_error *error);

int nvme_manage_zone(struct nvme_controller *controller, const struct nvme_namespace *ns,
		     uint64_t lba, enum nvme_zone_action action, struct vn_error *error);
int nvme_reset_all_zones(struct nvme_controller *controller, const struct nvme_namespace *ns,
			 struct vn_error *error);
