/* How to tell this engine's jobs from those of others, and which jobs run together. */
#pragma once

#include "fio_compat.h"

/* The hooks that get_ioengine gave to fio. */
extern const struct ioengine_ops *engine_ops;

/* The index of the next job after `first` that has a stonewall, or the number of jobs. */
unsigned int next_stonewall(unsigned int first);
