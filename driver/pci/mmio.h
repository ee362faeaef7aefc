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

/* Reads a word in memory that the device may be writing. dma_after_flag orders what follows. */
static inline uint32_t dma_read_flag(const volatile uint32_t *flag)
{
	return *flag;
}

/* The device sees the write after everything that this thread did to memory before. */
static inline void mmio_write(volatile uint32_t *reg, uint32_t value)
{
	dma_before_doorbell();
	*reg = htole32(value);
}
