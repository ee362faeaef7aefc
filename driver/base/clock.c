#include "base/clock.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/textfile.h"

/* Each end is known to about 50 ns, so the scale is right to about 0.002%. */
#define CALIBRATION_US 5000
#define TRIES 16

uint64_t fast_clock_scale;

struct reading {
	uint64_t ticks, ns;
};

/* The try that took the fewest ticks was not interrupted. */
static struct reading read_both(void)
{
	uint64_t shortest = UINT64_MAX;
	struct reading best = { 0 };

	for (int i = 0; i < TRIES; i++) {
		uint64_t before = cpu_ticks(), ns = now_ns(), took = cpu_ticks() - before;

		if (took < shortest) {
			shortest = took;
			best = (struct reading){ before + took / 2, ns };
		}
	}
	return best;
}

static void calibrate(void)
{
	char source[32];

	read_text(source, sizeof(source),
		  "/sys/devices/system/clocksource/clocksource0/current_clocksource");
	if (strcmp(source, "tsc") != 0 && strcmp(source, "arch_sys_counter") != 0)
		return;
	struct reading first = read_both();

	while (now_ns() - first.ns < CALIBRATION_US * NS_PER_US)
		usleep(CALIBRATION_US);
	struct reading last = read_both();

	if (last.ticks > first.ticks)
		fast_clock_scale = (uint64_t)(((unsigned __int128)(last.ns - first.ns) << 32) /
					      (last.ticks - first.ticks));
}

void fast_clock_init(void)
{
	static pthread_once_t calibrated = PTHREAD_ONCE_INIT;

	pthread_once(&calibrated, calibrate);
}
