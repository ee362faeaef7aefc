/* The shape of a session's buffer pools. */
#pragma once

#include "io/io.h"

/* Also lowers `dma.max_run` to what the pool allows. */
int plan_pool(struct io_plan *plan, struct vn_error *error);

/* For the lanes that the plan has so far. */
void plan_metadata_pool(struct io_plan *plan);
