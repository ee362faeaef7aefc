/* How to tell this engine's jobs from those of others. */
#pragma once

#include "fio_compat.h"

/* The hooks that get_ioengine gave to fio. */
extern const struct ioengine_ops *engine_ops;
