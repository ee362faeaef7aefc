/* Replaces the driver's header of this name, so that the model sees every register access. */
#pragma once

#include <stdint.h>

#include "pci/barrier.h"

uint32_t mmio_read(const volatile uint32_t *reg);
void mmio_write(volatile uint32_t *reg, uint32_t value);
