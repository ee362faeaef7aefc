/*
 * Puts fio's io_us on the driver's pool. fio reuses its most recently freed buffer, so at depth 1
 * it would touch one page for ever; here an io_u moves to the pool's next slot for each I/O.
 */
#pragma once

#include "fio_compat.h"

/* The hooks iomem_alloc and iomem_free, for scratch memory in which fio lays out its buffers. */
int buffers_allocate(struct thread_data *td, size_t bytes);
void buffers_free(struct thread_data *td);

/* Moves the buffers from there to the pool. */
int buffers_adopt(struct thread_data *td);

int hook_prep(struct thread_data *td, struct io_u *io_u);
