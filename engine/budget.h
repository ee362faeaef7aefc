/* Whether jobs that run at the same time fit the machine and their devices together. */
#pragma once

#include "plan.h"

struct planned_job {
	struct thread_data *td;
	struct job_plan plan;
};

int budget_check(const struct planned_job *jobs, unsigned int count, struct vn_error *error);
