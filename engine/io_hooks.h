/* fio's hooks for I/O, which turn an io_u into a request and back. */
#pragma once

#include "job.h"

/* These two count in fio's slat. */
enum fio_q_status hook_queue(struct thread_data *td, struct io_u *io_u);
int hook_commit(struct thread_data *td);

/* This counts in clat. */
int hook_getevents(struct thread_data *td, unsigned int min, unsigned int max,
		   const struct timespec *timeout);
struct io_u *hook_event(struct thread_data *td, int index);
char *hook_errdetails(ERRDETAILS_PARAMETERS);

/* fio leaves I/O in flight at the end of a log or of a latency search. Its errors still count. */
void drain_job(struct job *job);
