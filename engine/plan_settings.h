/* What kinds of I/O a job does, how it maps them, and which options contradict each other. */
#pragma once

#include "fio_compat.h"
#include "io/io.h"

int plan_settings(struct thread_data *td, bool loaded, struct io_config *config,
		  struct vn_error *error);
