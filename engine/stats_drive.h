/* The fields of a stats line that describe the drive and its state. */
#pragma once

#include <stdio.h>

#include "io/io.h"

void stats_put_drive(FILE *line, const struct io_lane_plan *lane,
		     const struct io_drive_report *report);
