/* The textbook CRCs, a byte at a time: what the driver's must equal, and are timed against. */
#pragma once

#include <stdint.h>

static uint16_t bytewise16[256];
static uint64_t bytewise64[256];

static inline void make_bytewise_tables(void)
{
	for (unsigned int byte = 0; byte < 256; byte++) {
		bytewise16[byte] = (uint16_t)(byte << 8);
		bytewise64[byte] = byte;
		for (int bit = 0; bit < 8; bit++) {
			bytewise16[byte] = (uint16_t)(bytewise16[byte] << 1 ^
						      (bytewise16[byte] >> 15) * 0x8bb7);
			bytewise64[byte] = bytewise64[byte] >> 1 ^
					   (bytewise64[byte] & 1) * UINT64_C(0x9a6c9329ac4bc9b5);
		}
	}
}

static inline uint16_t bytewise_crc16(const uint8_t *data, uint64_t bytes)
{
	uint16_t crc = 0;

	while (bytes--)
		crc = (uint16_t)(crc << 8 ^ bytewise16[crc >> 8 ^ *data++]);
	return crc;
}

static inline uint64_t bytewise_crc64(const uint8_t *data, uint64_t bytes)
{
	uint64_t crc = UINT64_MAX;

	while (bytes--)
		crc = crc >> 8 ^ bytewise64[(crc ^ *data++) & 0xff];
	return ~crc;
}
