/* A truncated file stands in for registers whose mapping the kernel has revoked. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "pci/device.h"
#include "pci/unbind_watch.h"

#define BAR_BYTES 8192

static void revoked_registers_read_as_all_ones(void **state)
{
	struct pci_device device = PCI_DEVICE_CLOSED;
	struct vn_error error;
	int fd = memfd_create("registers", 0);

	(void)state;
	assert_int_equal(ftruncate(fd, BAR_BYTES), 0);
	device.bar = mmap(NULL, BAR_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	device.bar_bytes = BAR_BYTES;
	assert_int_equal(unbind_watch_start(device.bar, device.bar_bytes, &error), 0);
	assert_int_equal(device.bar[0], 0);

	assert_int_equal(ftruncate(fd, 0), 0);
	device.bar[1024] = 1;
	assert_int_equal(device.bar[0], UINT32_MAX);

	unbind_watch_stop(device.bar);
	munmap((void *)device.bar, BAR_BYTES);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(revoked_registers_read_as_all_ones) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
