/* Whatever the parser accepts, it accepts again in its own spelling, as the same target. */
#include <stdio.h>

#include "fuzzing.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const prefixes[] = { "", "01:00.0", "trtype=PCIe traddr=0000.01.00.0" };
	struct target_list list = { .count = 0 }, again = { .count = 0 };
	struct vn_error error;
	char *text, own[48];

	REQUIRE(asprintf(&text, "%s%.*s", prefixes[size % 3], (int)size,
			 size ? (const char *)data : "") >= 0);
	int refused = target_list_parse(&list, text, &error);
	free(text);
	REQUIRE(refused ? error.code : list.count > 0);
	for (unsigned int i = 0; i < list.count; i++) {
		const struct target *target = &list.targets[i];

		snprintf(own, sizeof(own), target->nsid ? "%s/%u" : "%s", target->address.name,
			 target->nsid);
		REQUIRE(!target_list_parse(&again, own, &error) && target->nsid != UINT32_MAX);
		REQUIRE(pci_address_equal(&again.targets[i].address, &target->address) &&
			again.targets[i].nsid == target->nsid);
	}
	return 0;
}
