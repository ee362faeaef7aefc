#include "nvme/identify.h"

#include <inttypes.h>

#include "base/units.h"
#include "nvme/identify_fields.h"
#include "nvme/spec.h"

/* Larger transfers gain nothing, and each command would need its list space. */
#define LARGEST_TRANSFER (32 * MIB)
/* Controllers that state no limit have one all the same. */
#define UNSTATED_TRANSFER (2 * MIB)
#define LARGEST_NAMESPACE (UINT64_C(1) << 60)

#define DESCRIPTOR_COMMAND_SET 4
#define COMMAND_SET_NVM 0
#define COMMAND_SET_ZONED 2

#define absurd(error, format, ...)                                           \
	vn_fail(error, EPROTO,                                               \
		"the controller reports " format ", which cannot be right. " \
		"Check its firmware, and dmesg for blocked DMA.",            \
		__VA_ARGS__)

#define unsupported(error, ns, format, ...)                             \
	vn_fail(error, ENOTSUP,                                         \
		"namespace %u has " format ", which is not supported. " \
		"Choose another format with nvme format.",              \
		(ns)->id, __VA_ARGS__)

int nvme_parse_capabilities(uint64_t cap, struct nvme_controller_info *info, struct vn_error *error)
{
	if (!cap || cap == UINT64_MAX)
		return vn_fail(error, ENODEV,
			       "its registers read as all %s: the device is off or gone. "
			       "Check the slot, and bind it again.",
			       cap ? "ones" : "zeros");
	if (NVME_CAP_MQES(cap))
		info->quirks &= ~(uint32_t)NVME_QUIRK_ZERO_QUEUE_SIZE;
	else if (info->quirks & NVME_QUIRK_ZERO_QUEUE_SIZE)
		cap |= 64 - 1;
	else
		return absurd(error, "queues of %u entry", 1U);
	if (NVME_CAP_MPSMIN(cap))
		return vn_fail(error, ENOTSUP, "its smallest page is %s; only 4 KiB is supported.",
			       SIZE_TEXT(SMALL_PAGE << NVME_CAP_MPSMIN(cap)));
	if (!NVME_CAP_NVM(cap) && !NVME_CAP_COMMAND_SETS(cap))
		return vn_fail(error, ENOTSUP, "the controller has no I/O command set.");
	info->max_entries = NVME_CAP_MQES(cap) + 1;
	info->doorbell_stride = 4U << NVME_CAP_DSTRD(cap);
	info->ready_ms = (NVME_CAP_TO(cap) + 1) * 500;
	info->command_sets = NVME_CAP_COMMAND_SETS(cap);
	return 0;
}

/* Trims the padding, and replaces whatever a terminal should not be sent. */
static void copy_text(char *text, const uint8_t *field, size_t length)
{
	size_t used = 0;

	while (length && (field[length - 1] == ' ' || !field[length - 1]))
		length--;
	for (size_t i = 0; i < length; i++)
		if (used || field[i] != ' ')
			text[used++] = (char)(field[i] >= ' ' && field[i] <= '~' ? field[i] : '?');
	text[used] = '\0';
}

/* A size given as a power of two of pages; 0 stays 0. */
static uint64_t page_power(uint8_t power)
{
	return power ? SMALL_PAGE << smaller(power, 40) : 0;
}

static bool entry_size_fits(uint8_t sizes, unsigned int power)
{
	return (sizes & 0xfU) <= power && power <= sizes >> 4U;
}

static void parse_features(const uint8_t *data, struct nvme_controller_info *info)
{
	info->has_write_cache = data[ID_CTRL_VWC] & 1;
	if (!info->has_write_cache)
		info->quirks |= NVME_QUIRK_NO_FLUSH;
	info->has_apst = data[ID_CTRL_APSTA] & 1;
	info->power_states = (uint32_t)smaller(data[ID_CTRL_NPSS] + 1U, 32);
	for (uint32_t state = 0; state < info->power_states; state++)
		if (data[ID_CTRL_PSD + state * PSD_BYTES + PSD_FLAGS] & PSD_NON_OPERATIONAL)
			info->non_operational_states |= 1U << state;
	info->hmb_preferred_bytes = nvme_field(data, ID_CTRL_HMPRE, 4) * SMALL_PAGE;
	info->hmb_min_piece_bytes = nvme_field(data, ID_CTRL_HMMINDS, 4) * SMALL_PAGE;
	info->hmb_max_pieces = nvme_field(data, ID_CTRL_HMMAXD, 2);
}

int nvme_parse_controller(const uint8_t *data, struct nvme_controller_info *info,
			  struct vn_error *error)
{
	uint8_t mdts = data[ID_CTRL_MDTS], sqes = data[ID_CTRL_SQES], cqes = data[ID_CTRL_CQES];
	unsigned int sgls = data[ID_CTRL_SGLS] & SGLS_SUPPORT;

	if (!entry_size_fits(sqes, 6) || !entry_size_fits(cqes, 4))
		return absurd(error, "queue entry sizes %#x and %#x", sqes, cqes);
	info->vendor = (uint16_t)nvme_field(data, ID_CTRL_VID, 2);
	copy_text(info->serial, data + ID_CTRL_SN, sizeof(info->serial) - 1);
	copy_text(info->model, data + ID_CTRL_MN, sizeof(info->model) - 1);
	copy_text(info->firmware, data + ID_CTRL_FR, sizeof(info->firmware) - 1);
	parse_features(data, info);
	info->max_transfer_bytes =
		mdts ? smaller(page_power(mdts), LARGEST_TRANSFER) : UNSTATED_TRANSFER;
	/* RTD3E, in microseconds, between the least that SPDK waits and the most that Linux does.
	 */
	info->shutdown_ms =
		(uint32_t)smaller(larger(nvme_field(data, ID_CTRL_RTD3E, 4) / 1000, 10000), 60000);
	info->extended_formats = nvme_field(data, ID_CTRL_CTRATT, 4) & CTRATT_ELBAS;
	info->highest_nsid = (uint32_t)nvme_field(data, ID_CTRL_NN, 4);
	info->optional_commands = (uint16_t)nvme_field(data, ID_CTRL_ONCS, 2);
	info->sgl = sgls == SGLS_BYTE_ALIGNED || sgls == SGLS_DWORD_ALIGNED;
	return 0;
}

void nvme_parse_command_limits(const uint8_t *data, struct nvme_controller_info *info)
{
	info->max_verify_bytes = page_power(data[ID_NVM_CTRL_VSL]);
	info->max_zeroes_bytes = page_power(data[ID_NVM_CTRL_WZSL]);
	info->max_uncorrectable_bytes = page_power(data[ID_NVM_CTRL_WUSL]);
	info->max_trim_ranges = data[ID_NVM_CTRL_DMRL];
	info->max_range_blocks = nvme_field(data, ID_NVM_CTRL_DMRSL, 4);
	info->max_trim_blocks = nvme_field(data, ID_NVM_CTRL_DMSL, 8);
	/* Since NVMe 2.0 a stated limit announces a command too, in place of its ONCS bit. */
	if (info->max_verify_bytes)
		info->optional_commands |= NVME_HAS_VERIFY;
	if (info->max_zeroes_bytes)
		info->optional_commands |= NVME_HAS_WRITE_ZEROES;
	if (info->max_uncorrectable_bytes)
		info->optional_commands |= NVME_HAS_WRITE_UNCORRECTABLE;
	if (info->max_trim_ranges && info->max_range_blocks && info->max_trim_blocks)
		info->optional_commands |= NVME_HAS_DATASET_MANAGEMENT;
}

int nvme_parse_active_list(const uint8_t *data, uint32_t ids[NVME_MAX_LISTED_NAMESPACES],
			   struct vn_error *error)
{
	int count = 0;

	for (; count < NVME_MAX_LISTED_NAMESPACES; count++) {
		ids[count] = (uint32_t)nvme_field(data, 4U * (unsigned int)count, 4);
		if (!ids[count])
			break;
		/* A command for the last id would go to every namespace. */
		if (ids[count] == UINT32_MAX || (count && ids[count] <= ids[count - 1]))
			return absurd(error, "namespace %u in place %d of its list", ids[count],
				      count);
	}
	return count;
}

static int parse_protection(uint8_t dps, struct nvme_namespace *ns, struct vn_error *error)
{
	ns->protection_type = dps & DPS_TYPE;
	if (!ns->protection_type)
		return 0;
	ns->protection_first = dps & DPS_FIRST;
	ns->protection_bytes = 8;
	if (ns->protection_type > 3 || ns->metadata_bytes < ns->protection_bytes)
		return absurd(error, "protection type %u in %u bytes of metadata",
			      ns->protection_type, ns->metadata_bytes);
	return 0;
}

int nvme_parse_namespace(const uint8_t *data, struct nvme_namespace *ns, struct vn_error *error)
{
	/* NLBAF counts from 0. The formats with unique attributes, NULBAF, follow those. */
	unsigned int formats = data[ID_NS_NLBAF] + 1U + data[ID_NS_NULBAF],
		     flbas = data[ID_NS_FLBAS];
	unsigned int index = (flbas & 0xf) | (formats > 16 ? flbas >> 1 & 0x30 : 0);
	const uint8_t *lbaf = &data[ID_NS_LBAF + LBAF_BYTES * index];
	unsigned int shift = lbaf[LBAF_LBADS];

	if (formats > 64 || index >= formats)
		return absurd(error, "format %u of %u", index, formats);
	if (shift < 9 || shift > 16)
		return unsupported(error, ns, "blocks of 2^%u bytes", shift);
	ns->blocks = nvme_field(data, ID_NS_NSZE, 8);
	ns->format_index = (uint8_t)index;
	ns->data_bytes = 1U << shift;
	ns->metadata_bytes = (uint32_t)nvme_field(lbaf, LBAF_MS, 2);
	ns->extended = ns->metadata_bytes && flbas & FLBAS_EXTENDED;
	ns->write_protected = data[ID_NS_NSATTR] & NSATTR_WRITE_PROTECTED;
	ns->deallocates_zeroes = data[ID_NS_DLFEAT] & DLFEAT_WRITE_ZEROES_DEALLOCATES;
	if (!ns->blocks || ns->blocks > LARGEST_NAMESPACE / (ns->data_bytes + ns->metadata_bytes))
		return absurd(error, "a namespace of %" PRIu64 " blocks", ns->blocks);
	/* Each part of a split I/O must start on a dword. */
	if (ns->metadata_bytes % 4)
		return unsupported(error, ns, "%u bytes of metadata, not a multiple of 4",
				   ns->metadata_bytes);
	return parse_protection(data[ID_NS_DPS], ns, error);
}

int nvme_parse_command_set(const uint8_t *data, bool *zoned, struct vn_error *error)
{
	unsigned int set = COMMAND_SET_NVM;

	for (unsigned int at = 0; at + ID_DESC_NID < NVME_IDENTIFY_BYTES && data[at + ID_DESC_NIDL];
	     at += ID_DESC_NID + data[at + ID_DESC_NIDL])
		if (data[at + ID_DESC_NIDT] == DESCRIPTOR_COMMAND_SET)
			set = data[at + ID_DESC_NID];
	*zoned = set == COMMAND_SET_ZONED;
	if (set == COMMAND_SET_NVM || *zoned)
		return 0;
	return vn_fail(error, ENOTSUP,
		       "the namespace uses command set %u; only NVM and zoned are supported.", set);
}

int nvme_parse_protection_format(const uint8_t *data, struct nvme_namespace *ns,
				 struct vn_error *error)
{
	uint64_t elbaf = nvme_field(data, ID_NVM_NS_ELBAF + ELBAF_BYTES * ns->format_index, 4);
	unsigned int storage_tag_bits = elbaf & 0x7f, format = elbaf >> 7 & 3;

	if (storage_tag_bits || format & 1)
		return unsupported(error, ns, "protection format %u with a %u-bit storage tag",
				   format, storage_tag_bits);
	ns->protection_bytes = format ? 16 : 8;
	if (ns->metadata_bytes < ns->protection_bytes)
		return absurd(error, "a 64-bit guard in %u bytes of metadata", ns->metadata_bytes);
	return 0;
}

int nvme_parse_zones(const uint8_t *data, struct nvme_namespace *ns, struct vn_error *error)
{
	/* Both count from 0 and are all ones for no limit, which wraps to 0. */
	ns->max_active_zones = (uint32_t)(nvme_field(data, ID_ZNS_NS_MAR, 4) + 1);
	ns->max_open_zones = (uint32_t)(nvme_field(data, ID_ZNS_NS_MOR, 4) + 1);
	ns->zone_blocks =
		nvme_field(data, ID_ZNS_NS_LBAFE + LBAFE_BYTES * ns->format_index + LBAFE_ZSZE, 8);
	if (!ns->zone_blocks || ns->zone_blocks > ns->blocks)
		return absurd(error, "zones of %" PRIu64 " blocks", ns->zone_blocks);
	if (data[ID_ZNS_NS_ZOC] & ZOC_VARIABLE_CAPACITY)
		return unsupported(error, ns, "%s", "zones whose capacity varies");
	return 0;
}
