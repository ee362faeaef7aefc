/*
 * Measures a thread's CPU time for each I/O, without the time that it spins waiting for the device.
 *
 * The kernel's CPU clock is read now and then, and the spinning is timed as it happens. A thread
 * can lose its CPU while it spins, and that time is on the second clock only. So after any jump in
 * time during a wait, the meter asks the kernel how much of it the thread was running.
 */
#pragma once

#include "base/clock.h"

struct cpu_meter {
	bool enabled, running, waiting;
	bool sleeps_in_waits; /* on a shared queue's lock */
	uint64_t ios;	      /* finished so far; the caller keeps it up to date */
	uint64_t spun_until, unsampled_idle_ns;

	struct {
		uint64_t ns, cpu_ns, ios;
	} last;
	long sleeps, preemptions;
	uint64_t offers, next_offer;
	/* Between the samples so far. */
	uint64_t total_cpu_ns, total_idle_ns, total_ios;
};

/* Takes a sample if it is `due`, and otherwise ever more seldom, so that short runs have some too.
 */
void cpu_meter_offer(struct cpu_meter *meter, bool due);

/* Nothing counts while it is paused. */
void cpu_meter_set_paused(struct cpu_meter *meter, bool paused);

void cpu_meter_sample_in_wait(struct cpu_meter *meter);

/* Longer than one look takes, and shorter than another thread's turn on the CPU. */
#define CPU_METER_JUMP_NS 3000

static inline void cpu_meter_begin_wait(struct cpu_meter *meter)
{
	meter->waiting = meter->running;
	if (meter->waiting)
		meter->spun_until = fast_ns();
}

/* After each look at the queues. */
static inline void cpu_meter_spin(struct cpu_meter *meter)
{
	if (!meter->waiting)
		return;
	uint64_t now = fast_ns(), spun = ns_between(meter->spun_until, now);

	if (unlikely(spun > CPU_METER_JUMP_NS)) {
		cpu_meter_sample_in_wait(meter);
		return;
	}
	meter->spun_until = now;
	meter->unsampled_idle_ns += spun;
}

static inline void cpu_meter_end_wait(struct cpu_meter *meter)
{
	cpu_meter_spin(meter);
	meter->waiting = false;
}

/* 0 if it cannot be known. */
uint64_t cpu_meter_ns_per_io(const struct cpu_meter *meter);
