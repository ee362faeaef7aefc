#include "start_barrier.h"

#include <stdatomic.h>

#include "identity.h"

#define POLL_US 500

static atomic_bool arrived[REAL_MAX_JOBS];

static bool still_setting_up(unsigned int index)
{
	const volatile struct thread_data *td = tnumber_to_td(index);

	return td->io_ops == engine_ops && !arrived[index] && td->runstate != TD_NOT_CREATED &&
	       td->runstate < TD_EXITED;
}

void start_barrier_wait(const struct thread_data *td)
{
	arrived[td->thread_number - 1] = true;
	for (unsigned int index = 0; index < thread_number; index++)
		while (still_setting_up(index) && !td->terminate)
			usleep(POLL_US);
}
