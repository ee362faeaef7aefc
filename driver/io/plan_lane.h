/* Whether a session fits one namespace and its controller, and the queue that it needs there. */
#pragma once

#include "io/io.h"

/* Fills in a lane whose probe and namespace are set. */
int plan_lane(const struct io_config *config, struct io_lane_plan *lane, struct vn_error *error);
