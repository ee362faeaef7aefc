#include "pci/wait.h"

#include <errno.h>

#include "base/units.h"

uint64_t pci_clock_ns(void)
{
	return now_ns();
}

void pci_pause(uint64_t ns)
{
	struct timespec left = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}
