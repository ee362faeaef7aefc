#include "io/cpu_meter.h"

#include <sys/resource.h>

/* With fewer, the I/Os that straddle the first and the last sample would matter. */
#define MIN_IOS 100

/* Returns for how long the thread was not running since the last sample, or inside this one. */
static uint64_t sample(struct cpu_meter *meter)
{
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), ns = fast_ns();
	uint64_t ran = cpu_ns - meter->last.cpu_ns, passed = ns_between(meter->last.ns, ns);
	bool counts = meter->running;

	if (counts) {
		meter->total_cpu_ns += ran;
		meter->total_idle_ns += meter->unsampled_idle_ns;
		meter->total_ios += meter->ios - meter->last.ios;
	}
	meter->running = true;
	meter->unsampled_idle_ns = 0;
	meter->last.ns = ns;
	meter->last.cpu_ns = cpu_ns;
	meter->last.ios = meter->ios;
	return counts ? ns_between(ran, passed) : 0;
}

void cpu_meter_offer(struct cpu_meter *meter, bool due)
{
	if (!meter->enabled || (meter->offers++ < meter->next_offer && !due))
		return;
	meter->next_offer = meter->offers + meter->offers / 4;
	if (meter->waiting)
		cpu_meter_sample_in_wait(meter);
	else
		sample(meter);
}

void cpu_meter_set_paused(struct cpu_meter *meter, bool paused)
{
	if (!meter->enabled)
		return;
	sample(meter);
	meter->running = !paused;
}

void cpu_meter_sample_in_wait(struct cpu_meter *meter)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	uint64_t away_ns = sample(meter);
	/* The sample itself is part of the wait, and a likely place to be preempted. */
	uint64_t jump_ns = ns_between(meter->spun_until, meter->last.ns);
	/* A thread that has only slept did so between waits, and this jump was an interrupt. */
	bool away_elsewhere = usage.ru_nvcsw != meter->sleeps &&
			      usage.ru_nivcsw == meter->preemptions && !meter->sleeps_in_waits &&
			      away_ns > jump_ns;

	meter->total_idle_ns += jump_ns - (away_elsewhere ? 0 : smaller(away_ns, jump_ns));
	meter->spun_until = meter->last.ns;
	meter->sleeps = usage.ru_nvcsw;
	meter->preemptions = usage.ru_nivcsw;
}

uint64_t cpu_meter_ns_per_io(const struct cpu_meter *meter)
{
	if (meter->total_ios < MIN_IOS)
		return 0;
	return (ns_between(meter->total_idle_ns, meter->total_cpu_ns) + meter->total_ios / 2) /
	       meter->total_ios;
}
