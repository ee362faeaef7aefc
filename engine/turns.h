/* The option interleave: concurrent jobs take turns, and fio's clocks stop while a job waits. */
#pragma once

#include "fio_compat.h"

/*
 * Gives a job that takes turns a table of hooks of its own, which wraps engine_ops. Any other job
 * keeps engine_ops, and so pays nothing. For the setup hook, and fails as that does.
 */
int turns_attach(struct thread_data *td);

/* Adds the job's fields to a stats line, each after a comma. For the cleanup hook. */
void turns_put_stats(FILE *line, const struct thread_data *td);
