/* What happens before a job starts. */
#pragma once

#include "fio_compat.h"
#include "io/io.h"

/*
 * The first call checks every job of this engine, since a job that fails its own set-up does not
 * stop the others. One refusal fails this and every later call. Then it gives the job one file
 * for each target. Returns 1 on failure, as fio's hooks do.
 */
int preflight_prepare(struct thread_data *td);

/* Makes a file look like the namespace that it stands for. */
void preflight_describe_file(struct fio_file *file, const struct io_lane_plan *lane);
