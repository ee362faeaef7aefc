/*
 * Zone Append. The command names only a zone, and the drive says afterwards where it put the data.
 * That can differ from where fio believes it to be, so a job that verifies keeps track.
 */
#pragma once

#include "job.h"

/* Points an append at the start of its zone, and a read that verifies one at its real place. */
void append_redirect(struct job *job, struct io_u *io_u);

void append_forget(struct job *job);
