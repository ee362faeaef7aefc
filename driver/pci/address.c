#include "pci/address.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum field {
	DOMAIN,
	BUS,
	SLOT,
	FUNCTION,
	FIELD_COUNT
};

/* In the order in which they are tried. All but the two mixed ones are SPDK's. */
static const struct spelling {
	const char *separators;
	enum field first;
	bool mixed; /* needs a domain of four digits, or it could be two short addresses */
} spellings[] = {
	{ "::.", DOMAIN, false }, { "...", DOMAIN, false }, { ":..", DOMAIN, true },
	{ ".:.", DOMAIN, true },  { ":.", BUS, false },	    { "..", BUS, false },
	{ "::", DOMAIN, false },  { ":", BUS, false },	    { ".", BUS, false },
};

/* Returns what follows the separator, or NULL. fio's users put a backslash before a colon. */
static const char *after(const char *text, char separator)
{
	text += separator == ':' && *text == '\\';
	return *text == separator ? text + 1 : NULL;
}

static const char *read_fields(const char *text, const struct spelling *spelling,
			       unsigned long long *fields)
{
	if (spelling->mixed && strspn(text, "0123456789abcdefABCDEF") < 4)
		return NULL;
	for (size_t i = 0; text && isxdigit((unsigned char)*text); i++) {
		char *end;

		fields[spelling->first + i] = strtoull(text, &end, 16);
		if (!spelling->separators[i])
			return end;
		text = after(end, spelling->separators[i]);
	}
	return NULL;
}

const char *pci_address_parse(const char *text, struct pci_address *address)
{
	for (size_t i = 0; i < sizeof(spellings) / sizeof(*spellings); i++) {
		unsigned long long fields[FIELD_COUNT] = { 0 };
		const char *end = read_fields(text, &spellings[i], fields);
		bool has_function =
			spellings[i].first + strlen(spellings[i].separators) == FUNCTION;

		if (!end)
			continue;
		/* Without a function, a colon could go on with this address or start the next. */
		if (*end == '.' || (!has_function && after(end, ':')) ||
		    fields[DOMAIN] > UINT_MAX || fields[BUS] > 0xff || fields[SLOT] > 0x1f ||
		    fields[FUNCTION] > 7)
			return NULL;
		memset(address, 0, sizeof(*address));
		snprintf(address->name, sizeof(address->name), "%04llx:%02llx:%02llx.%llx",
			 fields[DOMAIN], fields[BUS], fields[SLOT], fields[FUNCTION]);
		return end;
	}
	return NULL;
}

bool pci_address_equal(const struct pci_address *a, const struct pci_address *b)
{
	return !strcmp(a->name, b->name);
}
