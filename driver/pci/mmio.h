/* Little-endian registers in a mapped BAR. */
#pragma once

#include <endian.h>
#include <stdint.h>

#include "pci/barrier.h"

static inline uint32_t mmio_read(const volatile uint32_t *reg)
{
	uint32_t value = le32toh(*reg);

	dma_after_flag();
	return value;
}

/* The device sees the write after everything that this thread did to memory before. */
static inline void mmio_write(volatile uint32_t *reg, uint32_t value)
{
	dma_before_doorbell();
	*reg = htole32(value);
}
