#include "nvme/placement.h"

#include "nvme/status.h"
#include "nvme/zones.h"

#define RECLAIM_UNIT_HANDLE_STATUS 1

/* Byte offsets in that structure. A descriptor starts with its placement id. */
enum {
	RUHS_NRUHSD = 14,
	RUHS_DESCRIPTORS = 16,
	RUHS_DESCRIPTOR_BYTES = 32,
};

static_assert(RUHS_DESCRIPTORS + NVME_MAX_PLACEMENT_IDS * RUHS_DESCRIPTOR_BYTES <= SMALL_PAGE,
	      "the descriptors fit one page");

int nvme_list_placement_ids(struct nvme_controller *controller, const struct nvme_namespace *ns,
			    struct nvme_placement_ids *list, struct vn_error *error)
{
	uint8_t data[SMALL_PAGE];
	uint64_t last_dword = sizeof(data) / 4 - 1;
	struct nvme_call call = {
		.name = "I/O Management Receive",
		.command = { .cdw0 = to_le32(NVME_IO_MANAGEMENT_RECEIVE),
			     .nsid = to_le32(ns->id),
			     .cdw10_11 = to_le64(RECLAIM_UNIT_HANDLE_STATUS | last_dword << 32) },
		.data = data,
	};

	if (nvme_manage(controller, &call, error) && !call.status)
		return -1;
	list->total = call.status ? 0 : (uint32_t)nvme_field(data, RUHS_NRUHSD, 2);
	if (!list->total)
		return vn_fail(error, ENOTSUP,
			       "namespace %u offers no flexible data placement (%s). If the drive "
			       "has it, switch it on with nvme-cli; otherwise remove fdp and "
			       "dataplacement.",
			       ns->id,
			       call.status ? nvme_status_name(call.status) : "no placement ids");
	list->count = (uint32_t)smaller(list->total, NVME_MAX_PLACEMENT_IDS);
	for (uint32_t i = 0; i < list->count; i++)
		list->ids[i] =
			(uint16_t)nvme_field(data, RUHS_DESCRIPTORS + i * RUHS_DESCRIPTOR_BYTES, 2);
	return 0;
}
