/* What must be refused before any of a device's files is opened. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/pages.h"
#include "base/units.h"
#include "pci/device.h"

static int open_at(uint64_t bar_address)
{
	/* sysfs has no such name, so nothing here can reach a device. */
	struct pci_facts facts = { .address.name = "nothing", .bar_address = bar_address };
	struct pci_device device = PCI_DEVICE_CLOSED;
	struct vn_error error;

	assert_int_not_equal(pci_device_from_uio(&device, &facts, &error), 0);
	return error.code;
}

static void registers_inside_a_large_page_are_refused(void **state)
{
	(void)state;
	base_page_size = 64 * KIB;
	assert_int_equal(open_at(0x10004000), ENOTSUP);
	assert_int_equal(open_at(0x10010000), ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(registers_inside_a_large_page_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
