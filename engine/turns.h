/* The option interleave: concurrent jobs take turns, and fio's clocks stop while a job waits. */
#pragma once

#include "base/error.h"
#include "fio_compat.h"

/* Once, before any job runs: finds who takes turns with whom, and refuses what cannot work. */
int turns_plan(struct vn_error *error);

/*
 * Gives a job that takes turns a table of hooks of its own, which wraps engine_ops. Any other job
 * keeps engine_ops, and so pays nothing. For the setup hook, and fails as that does.
 */
int turns_attach(struct thread_data *td);

/* Adds the job's fields to a stats line, each after a comma. For the cleanup hook. */
void turns_put_stats(FILE *line, const struct thread_data *td);

/* Provided by the job: stops or restarts whatever it would do in the background. */
void job_set_paused(struct thread_data *td, bool paused);
