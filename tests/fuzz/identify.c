/* Identify data that is accepted leads to sizes that the rest of the driver can work with. */
#include "fuzzing.h"
#include "nvme/io.h"
#include "nvme/zones.h"

enum {
	CONTROLLER,
	LIMITS,
	LIST,
	NAMESPACE,
	DESCRIPTORS,
	PROTECTION,
	ZONES,
	REPORT,
	PAGES
};

static void use(const struct nvme_controller_info *info, const struct nvme_namespace *ns,
		uint8_t choice)
{
	static const enum nvme_io_opcode opcodes[] = { NVME_READ, NVME_WRITE_ZEROES, NVME_VERIFY,
						       NVME_DATASET_MANAGEMENT };
	struct nvme_io_settings settings = { .protection.by_controller = choice & 1,
					     .sgl = choice & 2 };
	struct nvme_format format = nvme_format_of(ns, &settings);
	struct nvme_operation operation;
	struct vn_error error;

	REQUIRE(format.block_bytes >= 512 && !(format.block_bytes % 4) && format.blocks);
	REQUIRE(format.blocks <= INT64_MAX / format.block_bytes);
	REQUIRE(ns->protection_bytes <= ns->metadata_bytes);
	for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
		if (nvme_operation_for(opcodes[i], info, ns, &settings, &operation, &error))
			continue;
		REQUIRE(operation.max_blocks && operation.max_blocks <= UINT32_MAX);
		REQUIRE(nvme_io_list_bytes(&operation, UINT32_MAX) <= 128 * KIB);
	}
}

/* The input is a list of changes to valid pages: which page and offset, then a value. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t pages[PAGES][NVME_IDENTIFY_BYTES] = {
		[CONTROLLER] = { [512] = 0x66, [513] = 0x44, [520] = 0xff },
		[LIST] = { 1 },
		[NAMESPACE] = { [2] = 1, [29] = 1, [128] = 16, [130] = 9 },
		[DESCRIPTORS] = { 4, 1, [4] = 2 },
		[ZONES] = { [2817] = 1 },
		[REPORT] = { 1, [64] = 2, [65] = 0x10 },
	};
	struct nvme_zone zones[NVME_ZONES_PER_REPORT];
	uint32_t ids[NVME_MAX_LISTED_NAMESPACES];
	struct nvme_controller_info info = { 0 };
	struct nvme_namespace ns = { 0 };
	struct vn_error error;
	bool zoned;

	if (size >= 8 && !nvme_parse_capabilities(nvme_field(data, 0, 8), &info, &error))
		REQUIRE(info.max_entries >= 2 && info.ready_ms && info.doorbell_stride >= 4);
	for (size_t i = 0; i + 3 <= size; i += 3)
		pages[data[i] >> 4 & 7][(data[i] & 0xf) << 8 | data[i + 1]] = data[i + 2];

	if (nvme_parse_controller(pages[CONTROLLER], &info, &error) ||
	    nvme_parse_active_list(pages[LIST], ids, &error) < 0 ||
	    nvme_parse_command_set(pages[DESCRIPTORS], &zoned, &error) ||
	    nvme_parse_namespace(pages[NAMESPACE], &ns, &error) ||
	    (ns.protection_type && nvme_parse_protection_format(pages[PROTECTION], &ns, &error)) ||
	    (zoned && nvme_parse_zones(pages[ZONES], &ns, &error)))
		return 0;
	nvme_parse_command_limits(pages[LIMITS], &info);
	for (const char *letter = info.serial; *letter; letter++)
		REQUIRE(*letter >= ' ' && *letter <= '~');
	use(&info, &ns, (uint8_t)size);
	for (int i = zoned ? nvme_parse_zone_report(pages[REPORT], &ns, 0, zones, &error) : 0;
	     i-- > 0;)
		REQUIRE(zones[i].write_pointer - zones[i].lba <= ns.zone_blocks);
	return 0;
}
