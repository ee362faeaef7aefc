/* Every mapping policy. A new one is a file that defines dma_NAME, and a row here. */
#pragma once

#include "dma/policy.h"

/* clang-format off */
#define DMA_POLICIES(ROW) \
	ROW(static) \
	ROW(strict) \
	ROW(lazy) \
	ROW(bounce) \
	ROW(none)
/* clang-format on */

#define DMA_DECLARE_POLICY(name) extern const struct dma_policy dma_##name;
DMA_POLICIES(DMA_DECLARE_POLICY)

/* The first is the default, and NULL follows the last. */
extern const struct dma_policy *const dma_policies[];

/* NULL if there is none of that name. */
const struct dma_policy *dma_policy_named(const char *name);

struct dma_policy_names {
	char text[120];
};

/* For messages: the policies that have a capability, as in "strict or lazy". */
struct dma_policy_names dma_policies_with(enum dma_capability capability);
