/* Replaces the driver's header of this name, so that the model sees every register access. */
#pragma once

#include <stdint.h>

#include "pci/barrier.h"

/* Here the device is a thread, and ThreadSanitizer understands only an atomic's ordering. */
static inline uint32_t dma_read_flag(const volatile uint32_t *flag)
{
	return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

uint32_t mmio_read(const volatile uint32_t *reg);
void mmio_write(volatile uint32_t *reg, uint32_t value);
