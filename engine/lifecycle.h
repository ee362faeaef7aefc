/* A job's life, from fio's init hook to its cleanup hook. */
#pragma once

#include "fio_compat.h"

int job_init(struct thread_data *td);
int job_io_u_init(struct thread_data *td, struct io_u *io_u);
int job_open_file(struct thread_data *td, struct fio_file *file);
int job_close_file(struct thread_data *td, struct fio_file *file);
void job_cleanup(struct thread_data *td);
