/*
 * VFIO asks for a device back and waits. uio just takes it, unannounced. Depending on the kernel,
 * a removal or the next driver also revokes the registers' mapping, and an access raises SIGBUS.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* From here, losing the mapping makes the registers read as all ones. */
int unbind_watch_start(volatile uint32_t *bar, size_t bytes, struct vn_error *error);
/* Does nothing for registers that are not watched. */
void unbind_watch_stop(const volatile uint32_t *bar);

/* Whether the device has left uio since its node was opened. False for -1, as under VFIO. */
bool unbind_happened(int uio_fd);

/* Puts plain memory in place of the registers, so that no thread reaches the next owner's. */
void unbind_cut_off(volatile uint32_t *bar, size_t bytes);
