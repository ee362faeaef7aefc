#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

uint64_t base_page_size;

static __attribute__((constructor)) void read_page_size(void)
{
	base_page_size = (uint64_t)sysconf(_SC_PAGESIZE);
}

void *pages_map(uint64_t bytes, int flags, int fd)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
}
