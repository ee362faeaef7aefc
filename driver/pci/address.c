#include "pci/address.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_DOMAIN_DIGITS 8

static size_t hex_digits(const char *text)
{
	size_t count = 0;

	while (isxdigit((unsigned char)text[count]))
		count++;
	return count;
}

/* Like the functions below, passes a NULL on. */
static const char *hex_field(const char *text, size_t digits, uint32_t *value)
{
	if (!text || hex_digits(text) != digits)
		return NULL;
	*value = 0;
	for (size_t i = 0; i < digits; i++) {
		int digit = tolower((unsigned char)text[i]);

		*value = *value << 4 | (uint32_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
	}
	return text + digits;
}

static const char *dot(const char *text)
{
	return text && *text == '.' ? text + 1 : NULL;
}

static const char *colon_or_dot(const char *text)
{
	if (text && text[0] == '\\' && text[1] == ':')
		return text + 2;
	return text && *text == ':' ? text + 1 : dot(text);
}

const char *pci_address_parse(const char *text, struct pci_address *address)
{
	uint32_t domain = 0, bus = 0, slot = 0, function = 0;
	size_t first = hex_digits(text);

	if (first >= 4 && first <= MAX_DOMAIN_DIGITS)
		text = colon_or_dot(hex_field(text, first, &domain));
	text = colon_or_dot(hex_field(text, 2, &bus));
	text = dot(hex_field(text, 2, &slot));
	text = hex_field(text, 1, &function);
	if (!text || slot > 0x1f || function > 7)
		return NULL;
	memset(address, 0, sizeof(*address));
	snprintf(address->name, sizeof(address->name), "%04x:%02x:%02x.%x", domain, bus & 0xff,
		 slot, function);
	return text;
}

bool pci_address_equal(const struct pci_address *a, const struct pci_address *b)
{
	return !strcmp(a->name, b->name);
}
