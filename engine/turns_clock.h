/* fio's clocks for one job, which stand still between its turns. */
#pragma once

#include "base/units.h"
#include "fio_compat.h"

struct stopped_clocks {
	struct timespec epoch;
	int runstate;
};

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * NS_PER_S + (uint64_t)time->tv_nsec;
}

uint64_t turn_clock_now(void);

/* Keeps fio from ending the ramp of a job that is not running, even one that has not started. */
void turn_clock_hold_ramp(struct thread_data *td);
struct stopped_clocks turn_clock_stop(struct thread_data *td);

/* Lets the clocks go on at `to_ns` from where they stood at `from_ns`. */
void turn_clock_restart(struct thread_data *td, const struct stopped_clocks *stopped,
			uint64_t from_ns, uint64_t to_ns);
