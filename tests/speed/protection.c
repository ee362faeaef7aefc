/*
 * For `bench`. Prints, for each guard, how many times faster the driver makes and then checks
 * protection information than a bytewise CRC gets through the same data twice.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "bytewise_crc.h"
#include "nvme/protection.h"
#include "nvme/spec.h"

#define BLOCKS 32
#define REPEATS 20

static uint8_t data[BLOCKS * SMALL_PAGE], metadata[BLOCKS * 16];
static volatile uint64_t sink;

static double speed_up(uint8_t protection_bytes, uint32_t data_bytes)
{
	struct nvme_namespace ns = { .data_bytes = data_bytes,
				     .metadata_bytes = protection_bytes,
				     .protection_type = 1,
				     .protection_bytes = protection_bytes };
	struct nvme_protection protection = { .checks = NVME_CHECK_GUARD | NVME_CHECK_REFTAG };
	struct nvme_blocks blocks = { data, metadata, 0, BLOCKS };
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < REPEATS; i++) {
		nvme_protect(&ns, &protection, &blocks);
		if (nvme_check_protection(&ns, &protection, &blocks))
			abort();
	}
	uint64_t middle = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (size_t i = 0; i < (size_t)2 * REPEATS * BLOCKS; i++) {
		const uint8_t *block = data + i % BLOCKS * data_bytes;

		sink = protection_bytes == 8 ? bytewise_crc16(block, data_bytes) :
					       bytewise_crc64(block, data_bytes);
	}
	return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - middle) / (double)(middle - start);
}

int main(void)
{
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)random();
	make_bytewise_tables();
	/* The driver makes its tables on first use. */
	speed_up(8, 512);
	printf("16-bit guard, 512-byte blocks: %f\n", speed_up(8, 512));
	printf("64-bit guard, 4 KiB blocks: %f\n", speed_up(16, SMALL_PAGE));
	return 0;
}
