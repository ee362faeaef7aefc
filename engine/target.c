#include "target.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* Returns what follows `prefix`, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static const char *parse_nsid(const char *text, uint32_t *nsid)
{
	uint64_t value = 0;

	for (; isdigit((unsigned char)*text) && value < UINT32_MAX; text++)
		value = value * 10 + (uint64_t)(*text - '0');
	*nsid = (uint32_t)value;
	return value && value < UINT32_MAX ? text : NULL;
}

/* SPDK puts an equals sign or a colon after a key. Returns the value, or NULL for another key. */
static const char *value_of(const char *text, const char *key)
{
	text = after(text, key);
	if (text && *text == '=')
		return text + 1;
	return text ? after(text + (*text == '\\'), ":") : NULL;
}

/* Returns the end of a pair that SPDK reads but has no use for on PCIe, or NULL. */
static const char *skip_fabrics_pair(const char *text)
{
	static const char *const keys[] = { "adrfam",  "trsvcid",  "subnqn",	"priority",
					    "hostnqn", "hostaddr", "hostsvcid", "alt_traddr" };
	const char *value = NULL;

	for (size_t i = 0; !value && i < sizeof(keys) / sizeof(*keys); i++)
		value = value_of(text, keys[i]);
	while (value && !strchr(" \t:", *value))
		value += after(value, "\\:") ? 2 : 1;
	return value;
}

/* SPDK's form: trtype=PCIe traddr=ADDRESS ns=NSID, in any order. Only the address is needed. */
static const char *parse_pairs(const char *text, struct target *target)
{
	while (*text && *text != ':') {
		const char *type = value_of(text, "trtype"), *address = value_of(text, "traddr");
		const char *nsid = value_of(text, "ns");

		if (type)
			text = after(type, "pcie");
		else if (address && !target->address.name[0])
			text = pci_address_parse(address, &target->address);
		else if (nsid && !target->nsid)
			text = parse_nsid(nsid, &target->nsid);
		else
			text = skip_fabrics_pair(text);
		if (!text || !strchr(" \t:", *text))
			return NULL;
		text = skip_blanks(text);
	}
	return target->address.name[0] ? text : NULL;
}

static const char *parse_target(const char *text, struct target *target)
{
	*target = (struct target){ 0 };
	const char *end = pci_address_parse(text, &target->address);

	if (!end)
		return parse_pairs(text, target);
	return *end == '/' || *end == 'n' ? parse_nsid(end + 1, &target->nsid) : end;
}

int target_list_parse(struct target_list *list, const char *text, struct vn_error *error)
{
	for (const char *rest = text;; rest++) {
		if (list->count == MAX_TARGETS)
			return vn_fail(error, E2BIG, "more than %d targets. Split the job.",
				       MAX_TARGETS);
		rest = parse_target(skip_blanks(rest), &list->targets[list->count]);
		rest = rest ? skip_blanks(rest) : NULL;
		if (!rest || (*rest && *rest != ':'))
			return vn_fail(error, EINVAL,
				       "\"%.200s\" is not a target. %sGive a PCI address, with a "
				       "namespace if need be: filename=0000:01:00.0/1.",
				       text,
				       strcasestr(text, "trtype") && !strcasestr(text, "pcie") ?
					       "The only transport is PCIe. " :
					       "");
		list->count++;
		if (!*rest)
			return 0;
	}
}
