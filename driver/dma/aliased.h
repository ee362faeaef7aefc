/* What `static` becomes with aliases. */
#pragma once

#include "dma/policy.h"

extern const struct dma_policy dma_aliased;
