/*
 * fio starts each job's clock when that job's own set-up ends. Mapping a pool takes long enough
 * that jobs would overlap only in part, and their total would come out too high.
 */
#pragma once

#include "fio_compat.h"

/* Waits, however long it takes, for the engine's other started jobs to be set up or to end. */
void start_barrier_wait(const struct thread_data *td);
