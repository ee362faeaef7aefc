/* The clock on which the driver waits for a device to change its state. */
#pragma once

#include <stdint.h>

uint64_t pci_clock_ns(void);

/* Sleeps at least this long, also if a signal comes. */
void pci_pause(uint64_t ns);
