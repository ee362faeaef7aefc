#include "nvme/zones.h"

#include <inttypes.h>

#define DESCRIPTOR_BYTES 64
#define SEQUENTIAL_WRITE_REQUIRED 2
#define PARTIAL_REPORT (1U << 16)
#define SELECT_ALL (1U << 8)

#define ZONED_COMMAND_SET (UINT32_C(2) << 24)
#define IDENTIFY_SET_CONTROLLER 6
/* Base 5.16.1.6, Commands Supported and Effects: a dword for each I/O opcode, from IOCS. */
#define LOG_COMMAND_EFFECTS 5
#define EFFECTS_IOCS 1024
#define EFFECTS_SUPPORTED 1
#define ID_ZNS_CTRL_ZASL 0

/* Byte offsets in a zone descriptor (ZNS 3.4.2, Zone Management Receive command). */
enum {
	ZONE_ZT = 0,
	ZONE_ZS = 1,
	ZONE_ZCAP = 8,
	ZONE_ZSLBA = 16,
	ZONE_WP = 24,
};

struct nvme_queue_shape nvme_zone_queue_shape(const struct nvme_controller_info *info)
{
	struct nvme_queue_shape shape = nvme_control_shape;

	shape.entries = (uint32_t)smaller(shape.entries, info->max_entries);
	return shape;
}

int nvme_manage(struct nvme_controller *controller, struct nvme_call *call, struct vn_error *error)
{
	struct nvme_queue_shape shape = nvme_zone_queue_shape(&controller->info);
	struct nvme_queue *queue = &controller->zone_queue;
	int result = 0;

	pthread_mutex_lock(&controller->zone_lock);
	if (!queue->id)
		result = nvme_create_queue(controller, queue, &shape, error);
	if (!result)
		result = nvme_call(controller, queue, call, error);
	pthread_mutex_unlock(&controller->zone_lock);
	return result;
}

int nvme_identify_append(struct nvme_controller *controller, struct nvme_controller_info *info,
			 struct vn_error *error)
{
	uint8_t effects[SMALL_PAGE], limits[SMALL_PAGE];
	struct nvme_call log = {
		.name = "Get Log Page (Commands Supported and Effects)",
		.command = { .cdw0 = to_le32(NVME_GET_LOG_PAGE),
			     .cdw10_11 =
				     to_le64(LOG_COMMAND_EFFECTS | (sizeof(effects) / 4 - 1) << 16),
			     .cdw14 = to_le32(ZONED_COMMAND_SET) },
		.data = effects,
	};
	struct nvme_call identify = {
		.name = "Identify",
		.command = { .cdw0 = to_le32(NVME_IDENTIFY),
			     .cdw10_11 = to_le64(IDENTIFY_SET_CONTROLLER |
						 (uint64_t)ZONED_COMMAND_SET << 32) },
		.data = limits,
	};

	bool refused =
		nvme_admin(controller, &log, error) || nvme_admin(controller, &identify, error);

	if (refused || !(effects[EFFECTS_IOCS + 4 * NVME_ZONE_APPEND] & EFFECTS_SUPPORTED))
		return nvme_controller_failed(controller) ?
			       nvme_controller_check(controller, error) :
			       0;
	/* ZNS 4.1.5.2: a power of two of pages, where 0 leaves the limit of any transfer. */
	uint8_t power = limits[ID_ZNS_CTRL_ZASL];

	info->max_append_bytes =
		power ? SMALL_PAGE << smaller(power, 40) : info->max_transfer_bytes;
	return 0;
}

static bool parse_zone(const uint8_t *descriptor, const struct nvme_namespace *ns, uint64_t lba,
		       struct nvme_zone *zone)
{
	*zone = (struct nvme_zone){ .state = (enum nvme_zone_state)(descriptor[ZONE_ZS] >> 4),
				    .capacity = nvme_field(descriptor, ZONE_ZCAP, 8),
				    .lba = nvme_field(descriptor, ZONE_ZSLBA, 8),
				    .write_pointer = nvme_field(descriptor, ZONE_WP, 8) };
	/* The write pointer means nothing in the last three states. */
	if (zone->state >= NVME_ZONE_READ_ONLY)
		zone->write_pointer = lba + (zone->state == NVME_ZONE_FULL ? zone->capacity : 0);
	else if (zone->state < NVME_ZONE_EMPTY || zone->state > NVME_ZONE_CLOSED)
		return false;
	return (descriptor[ZONE_ZT] & 0xf) == SEQUENTIAL_WRITE_REQUIRED && zone->lba == lba &&
	       lba < ns->blocks && zone->capacity <= ns->zone_blocks &&
	       zone->write_pointer - lba <= zone->capacity;
}

int nvme_parse_zone_report(const uint8_t *data, const struct nvme_namespace *ns, uint64_t lba,
			   struct nvme_zone zones[NVME_ZONES_PER_REPORT], struct vn_error *error)
{
	uint64_t count = smaller(nvme_field(data, 0, 8), NVME_ZONES_PER_REPORT), parsed = 0;

	for (lba -= lba % ns->zone_blocks; parsed < count; parsed++, lba += ns->zone_blocks)
		if (!parse_zone(data + (parsed + 1) * DESCRIPTOR_BYTES, ns, lba, &zones[parsed]))
			break;
	if (count && parsed == count)
		return (int)count;
	return vn_fail(error, EPROTO,
		       "the controller's report on the zone at LBA %" PRIu64
		       " cannot be right. Check its firmware.",
		       lba);
}

int nvme_report_zones(struct nvme_controller *controller, const struct nvme_namespace *ns,
		      uint64_t lba, struct nvme_zone zones[NVME_ZONES_PER_REPORT],
		      struct vn_error *error)
{
	uint8_t data[SMALL_PAGE];
	struct nvme_call call = { .name = "Zone Management Receive",
				  .command = { .cdw0 = to_le32(NVME_ZONE_RECEIVE),
					       .nsid = to_le32(ns->id),
					       .cdw10_11 = to_le64(lba),
					       .cdw12 = to_le32(sizeof(data) / 4 - 1),
					       .cdw13 = to_le32(PARTIAL_REPORT) },
				  .data = data };

	return nvme_manage(controller, &call, error) ?
		       -1 :
		       nvme_parse_zone_report(data, ns, lba, zones, error);
}

static int send_action(struct nvme_controller *controller, const struct nvme_namespace *ns,
		       uint64_t lba, uint32_t action, struct vn_error *error)
{
	struct nvme_call call = { .name = "Zone Management Send",
				  .command = { .cdw0 = to_le32(NVME_ZONE_SEND),
					       .nsid = to_le32(ns->id),
					       .cdw10_11 = to_le64(lba),
					       .cdw13 = to_le32(action) } };

	return nvme_manage(controller, &call, error);
}

int nvme_manage_zone(struct nvme_controller *controller, const struct nvme_namespace *ns,
		     uint64_t lba, enum nvme_zone_action action, struct vn_error *error)
{
	return send_action(controller, ns, lba, action, error);
}

int nvme_reset_all_zones(struct nvme_controller *controller, const struct nvme_namespace *ns,
			 struct vn_error *error)
{
	return send_action(controller, ns, 0, NVME_ZONE_RESET | SELECT_ALL, error);
}
