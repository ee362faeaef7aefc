/* Turns a job into the driver's plan, or refuses it. Nothing is allocated for I/O yet. */
#pragma once

#include "fio_compat.h"
#include "io/io.h"
#include "target.h"

/* A replayed log adds to the plan once fio has `loaded` it. On failure there is nothing to free. */
int plan_job(struct thread_data *td, bool loaded, struct io_plan *plan, struct vn_error *error);

/* The part of that which needs no device: a plan without lanes, and the targets to add to it. */
int plan_without_devices(struct thread_data *td, bool loaded, struct io_plan *plan,
			 struct target_list *targets, struct vn_error *error);

/* The index of the lane that a file's name stands for, or -1. */
int plan_find_lane(const struct thread_data *td, const struct io_plan *plan, const char *file_name);
