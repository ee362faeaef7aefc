/* The one background thread. It runs while it has a task, and not on the jobs' CPUs. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define SERVICE_NEVER UINT64_MAX

struct service_task {
	/* Called when the eventfd fires or the time has come; returns the next time. */
	uint64_t (*run)(struct service_task *task);
	int eventfd; /* or -1 */
	uint64_t due_ns;
	struct service_task *next;
};

int service_add(struct service_task *task, struct vn_error *error);

/* Makes the task due now. Not to be called from a task. */
void service_run_soon(struct service_task *task);

/* Returns once the task is not running and never will. Not to be called from a task. */
void service_remove(struct service_task *task);

/* Keeps the thread off the CPUs that the calling thread is pinned to, while others remain. */
void service_avoid_my_cpus(void);
