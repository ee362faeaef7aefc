#include <ctype.h>
#include <stdio.h>

#include "target.h"
#include "testing.h"

/* Appends a random target in a random spelling. */
static struct target spell(char *text, size_t size)
{
	static const char *const separators[] = { ":", "\\:", "." };
	const char *separator = separators[random_below(3)];
	unsigned int domain = random_below(2) ? 0 : (unsigned int)random_below(0x20000);
	unsigned int bus = (unsigned int)random_below(256), slot = (unsigned int)random_below(32);
	unsigned int function = (unsigned int)random_below(8);
	struct target target = { .nsid = random_below(2) ?
						 0 :
						 1 + (uint32_t)random_below(UINT32_MAX - 1) };
	char address[40], prefix[16] = "", nsid[16] = "";
	bool pairs = !random_below(3);

	snprintf(target.address.name, sizeof(target.address.name), "%04x:%02x:%02x.%x", domain, bus,
		 slot, function);
	if (domain || random_below(2))
		snprintf(prefix, sizeof(prefix), "%04x%s", domain, separator);
	snprintf(address, sizeof(address), "%s%02x%s%02x.%x", prefix, bus, separator, slot,
		 function);
	for (char *letter = address; *letter; letter++)
		*letter = (char)(random_below(2) ? toupper(*letter) : *letter);
	if (target.nsid)
		snprintf(nsid, sizeof(nsid), "%s%u", pairs ? " ns=" : "/", target.nsid);
	size_t used = strlen(text);
	snprintf(text + used, size - used, "%s%s%s%s", used ? ":" : "",
		 pairs ? "trtype=PCIe traddr=" : "", address, nsid);
	return target;
}

static void every_spelling_names_the_same_targets(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		struct target_list list = { .count = 0 };
		uint64_t count = 1 + random_below(4);
		struct target expected[4];
		struct vn_error error;
		char text[400] = "";

		for (uint64_t i = 0; i < count; i++)
			expected[i] = spell(text, sizeof(text));
		assert_int_equal(target_list_parse(&list, text, &error), 0);
		assert_int_equal(list.count, count);
		for (uint64_t i = 0; i < count; i++) {
			assert_string_equal(list.targets[i].address.name, expected[i].address.name);
			assert_int_equal(list.targets[i].nsid, expected[i].nsid);
		}
	}
}

/* The right-hand sides follow from the formats in SPDK's spdk_pci_addr_parse. */
static void spdks_spellings_mean_what_they_mean_there(void **state)
{
	static const char *const cases[][2] = {
		{ "trtype=PCIe traddr=00.00.10.0 ns=1", "0000:00:10.0" },
		{ "traddr=1:2:3.4", "0001:02:03.4" },
		{ "traddr=0x0.0x5e.0x00.0x1", "0000:5e:00.1" },
		{ "traddr=10000\\:01\\:1f", "10000:01:1f.0" },
		{ "traddr=0000.01.00", "0000:00:01.0" },
		{ "traddr=5e:1", "0000:5e:01.0" },
		{ "traddr=5e.1 ns=1", "0000:5e:01.0" },
		{ "TRTYPE\\:pcie traddr\\:0000\\:5E\\:00.00", "0000:5e:00.0" },
		{ "trtype=PCIe adrfam=IPv4 subnqn=nqn.2016-06.io\\:a traddr=1.0.0",
		  "0000:01:00.0" },
		{ "1:00.0", "0000:01:00.0" },
		{ "0000:01:00/2", "0000:01:00.0" },
		{ "0000:01.00.1", "0000:01:00.1" },
		{ "0000.01:00.1", "0000:01:00.1" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct target_list list = { .count = 0 };
		struct vn_error error;

		assert_int_equal(target_list_parse(&list, cases[i][0], &error), 0);
		assert_int_equal(list.count, 1);
		assert_string_equal(list.targets[0].address.name, cases[i][1]);
	}
}

static void near_misses_are_refused_and_quoted(void **state)
{
	static const char *const wrong[] = {
		"",
		"/dev/nvme0n1",
		"01:00:02:00.0",
		"01.00:02.00",
		"01",
		"100:00.0",
		"100000000:01:00.0",
		"0000.01.00.0.0",
		"01:-1.0",
		"0000:01:00.8",
		"0000:01:20.0",
		"01:00.0/",
		"01:00.0/0",
		"01:00.0/-1",
		"01:00.0/1x",
		"01:00.0/4294967295",
		"01:00.0/18446744073709551617",
		"01:00.0:",
		"01:00.0,02:00.0",
		"01:00.0 02:00.0",
		"traddr=01:00.0 traddr=02:00.0",
		"trtype=PCIe",
		"trtype=TCP traddr=01:00.0",
		"trtype=PCIeX traddr=01:00.0",
		"trtype=PCIe traddr=01:00.0 ns=1 ns=2",
		"trtype=PCIe traddr=01:00.0 nsid=2",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(wrong); i++) {
		struct target_list list = { .count = 0 };
		struct vn_error error;

		assert_int_equal(target_list_parse(&list, wrong[i], &error), -1);
		assert_memory_equal(error.text + 1, wrong[i], strlen(wrong[i]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_spelling_names_the_same_targets),
					    cmocka_unit_test(
						    spdks_spellings_mean_what_they_mean_there),
					    cmocka_unit_test(near_misses_are_refused_and_quoted) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
