/* What the lab cannot show: faults that a controller misses, and commands that QEMU lacks. */
#include "../speed/bytewise_crc.h"
#include "nvme/crc.h"
#include "nvme/io.h"
#include "testing.h"

#define DATA 512
#define METADATA 24
#define BLOCKS 3
#define ALL_CHECKS (NVME_CHECK_GUARD | NVME_CHECK_APPTAG | NVME_CHECK_REFTAG)

static void guards_have_the_published_check_values(void **state)
{
	const uint8_t *digits = (const uint8_t *)"123456789";

	(void)state;
	assert_int_equal(nvme_crc16(nvme_crc16(0, digits, 4), digits + 4, 5), 0xd0db);
	assert_int_equal(nvme_crc64(nvme_crc64(0, digits, 4), digits + 4, 5),
			 UINT64_C(0xae8b14860a799888));
}

/* The status for a changed byte, at `at` in a block's data and then its metadata. */
static uint16_t fault_at(const struct nvme_namespace *ns, unsigned int at)
{
	unsigned int guard = DATA + (ns->protection_first ? 0 : METADATA - ns->protection_bytes);
	unsigned int application = guard + (ns->protection_bytes == 16 ? 8 : 2);

	if (at < application)
		return 0x282;
	if (at < application + 2)
		return 0x283;
	return at < guard + ns->protection_bytes && ns->protection_type != 3 ? 0x284 : 0;
}

static void change_every_byte(const struct nvme_namespace *ns)
{
	const struct nvme_protection protection = { false, ALL_CHECKS, 0x1234, 0xffff };
	const size_t last = BLOCKS - 1;
	uint8_t data[BLOCKS * (DATA + METADATA)], metadata[BLOCKS * METADATA] = { 0 };
	struct nvme_blocks blocks = { data, ns->extended ? NULL : metadata, UINT32_MAX, BLOCKS };

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)random_below(256);
	nvme_protect(ns, &protection, &blocks);
	assert_int_equal(nvme_check_protection(ns, &protection, &blocks), 0);
	for (unsigned int at = 0; at < DATA + METADATA; at++) {
		uint8_t *separate = at < DATA ? &data[last * DATA + at] :
						&metadata[last * METADATA + at - DATA];
		uint8_t *byte = ns->extended ? &data[last * (DATA + METADATA) + at] : separate;

		*byte ^= 0x40;
		assert_int_equal(nvme_check_protection(ns, &protection, &blocks), fault_at(ns, at));
		*byte ^= 0x40;
	}
}

static void the_host_finds_any_changed_byte(void **state)
{
	(void)state;
	for (uint8_t type = 1; type <= 3; type++)
		for (unsigned int bits = 0; bits < 8; bits++)
			change_every_byte(
				&(struct nvme_namespace){ .data_bytes = DATA,
							  .metadata_bytes = METADATA,
							  .protection_type = type,
							  .protection_bytes = bits & 1 ? 16 : 8,
							  .protection_first = bits & 2,
							  .extended = bits & 4 });
}

static void a_command_needs_its_bit_or_a_stated_limit(void **state)
{
	static const struct {
		enum nvme_io_opcode opcode;
		unsigned int oncs_bit;
		uint8_t limits[16];
	} commands[] = {
		{ 0x05, 0, { 0 } },	  { 0x04, 1, { [2] = 3 } },
		{ 0x08, 3, { [1] = 3 } }, { 0x09, 2, { [3] = 1, [4] = 64, [8] = 64 } },
		{ 0x0c, 7, { [0] = 3 } },
	};
	const struct nvme_namespace ns = { .data_bytes = DATA };
	const struct nvme_io_settings settings = { 0 };
	struct nvme_operation operation;
	struct vn_error error;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		enum nvme_io_opcode opcode = commands[i].opcode;
		uint16_t bit = (uint16_t)(1U << commands[i].oncs_bit);
		struct nvme_controller_info with = { .optional_commands = bit,
						     .max_transfer_bytes = MIB };
		struct nvme_controller_info without = with;

		assert_int_equal(
			nvme_operation_for(opcode, &with, &ns, &settings, &operation, &error), 0);
		assert_int_equal(operation.opcode, opcode);
		without.optional_commands = (uint16_t)~bit;
		assert_int_equal(
			nvme_operation_for(opcode, &without, &ns, &settings, &operation, &error),
			-1);
		assert_int_equal(error.code, ENOTSUP);
		if (opcode == NVME_COMPARE)
			continue;
		nvme_parse_command_limits(commands[i].limits, &without);
		assert_int_equal(
			nvme_operation_for(opcode, &without, &ns, &settings, &operation, &error),
			0);
		assert_int_equal(operation.max_blocks, 64);
		assert_int_equal(operation.access, 0);
	}
}

/* Format 1 has blocks of 512 bytes, and format 17 of 4 KiB. */
static struct nvme_namespace parsed(uint8_t nulbaf, uint8_t flbas, uint8_t dlfeat)
{
	uint8_t data[NVME_IDENTIFY_BYTES] = { [1] = 1, [25] = 15, [134] = 9, [198] = 12 };
	struct nvme_namespace ns = { 0 };
	struct vn_error error;

	data[26] = flbas;
	data[33] = dlfeat;
	data[82] = nulbaf;
	assert_int_equal(nvme_parse_namespace(data, &ns, &error), 0);
	return ns;
}

static void formats_with_unique_attributes_count(void **state)
{
	(void)state;
	assert_int_equal(parsed(0, 0x21, 0).data_bytes, 512);
	assert_int_equal(parsed(2, 0x21, 0).data_bytes, 4096);
}

static void deallocation_must_be_announced(void **state)
{
	const struct nvme_controller_info info = { .optional_commands = NVME_HAS_WRITE_ZEROES,
						   .max_transfer_bytes = 1 << 20 };
	const struct nvme_io_settings settings = { .deallocate_zeroes = true };
	const struct nvme_namespace with = parsed(0, 1, 9), without = parsed(0, 1, 1);
	struct nvme_operation operation;
	struct vn_error error;

	(void)state;
	assert_int_equal(
		nvme_operation_for(NVME_WRITE_ZEROES, &info, &with, &settings, &operation, &error),
		0);
	assert_int_equal(nvme_operation_for(NVME_WRITE_ZEROES, &info, &without, &settings,
					    &operation, &error),
			 -1);
	assert_int_equal(error.code, ENOTSUP);
}

static void crcs_of_any_length_and_alignment_are_the_bytewise_ones(void **state)
{
	uint8_t data[300];

	(void)state;
	make_bytewise_tables();
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)random_below(256);
	for (int round = 0; round < 2000; round++) {
		const uint8_t *start = data + random_below(16);
		uint64_t bytes = random_below(280), first = random_below(bytes + 1);

		assert_int_equal(
			nvme_crc16(nvme_crc16(0, start, first), start + first, bytes - first),
			bytewise_crc16(start, bytes));
		assert_int_equal(
			nvme_crc64(nvme_crc64(0, start, first), start + first, bytes - first),
			bytewise_crc64(start, bytes));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(crcs_of_any_length_and_alignment_are_the_bytewise_ones),
		cmocka_unit_test(guards_have_the_published_check_values),
		cmocka_unit_test(the_host_finds_any_changed_byte),
		cmocka_unit_test(a_command_needs_its_bit_or_a_stated_limit),
		cmocka_unit_test(formats_with_unique_attributes_count),
		cmocka_unit_test(deallocation_must_be_announced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
