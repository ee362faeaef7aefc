/* Finds failed controllers and late commands, with no clock or register read for each I/O. */
#pragma once

#include "io/session.h"

/* Fails everything in flight on a lane whose controller has been stopped, for the next poll. */
COLD void lane_abandon(struct io_lane *lane, const struct vn_error *cause);
