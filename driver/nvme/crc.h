/* The guards of protection information: T10-DIF's CRC-16, and NVMe's CRC-64 (NVM 5.2.1). */
#pragma once

#include <stdint.h>

/* Each continues from an earlier result; start with 0. */
uint16_t nvme_crc16(uint16_t crc, const uint8_t *data, uint64_t bytes);
uint64_t nvme_crc64(uint64_t crc, const uint8_t *data, uint64_t bytes);
