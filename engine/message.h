/* How the engine tells the user what went wrong. */
#pragma once

#include "base/error.h"
#include "fio_compat.h"

/* Prints one line, unless it is the same as the last: many jobs can have one cause. */
void message_print(const char *text);

/* Prints the error and makes it the job's. Returns 1, which is how fio's hooks fail. */
int message_fail_job(struct thread_data *td, const struct vn_error *error);

/* Keeps fio from exiting with 0 when a multiple of 256 jobs has failed, for whatever reason. */
void message_guard_exit_status(void);
