/* Whether fio's own options for a job fit one of its namespaces. */
#pragma once

#include "fio_compat.h"
#include "io/io.h"

int plan_check_fit(const struct thread_data *td, const struct io_config *config,
		   const struct io_lane_plan *lane, struct vn_error *error);
