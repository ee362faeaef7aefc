/* Flexible data placement. fio chooses each write's placement id from the namespace's list. */
#pragma once

#include "fio_compat.h"
#include "io/io.h"

/* Fetches the lists of a job that places data, and fails if one of its namespaces has none. */
int placement_prepare(const struct io_plan *plan, struct vn_error *error);

#ifdef HAVE_FIO_FDP
/* fio's hook. It touches no drive, since the preflight has fetched every list. */
int placement_fetch(struct thread_data *td, struct fio_file *file, struct fio_ruhs_info *info);
#endif
