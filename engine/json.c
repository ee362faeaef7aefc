#include "json.h"

#include <inttypes.h>

/* The length of the UTF-8 sequence that starts here, or 0 if it is not a valid one. */
static size_t utf8_length(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t code = text[0] & (0xffU >> (length + 1));

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3fU);
	}
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return text[0] >= 0xc0 && text[0] < 0xf8 && code >= least[length] && code <= 0x10ffff &&
			       !surrogate ?
		       length :
		       0;
}

void json_put_text(FILE *line, const char *name, const char *text)
{
	if (!text) {
		fprintf(line, ",\"%s\":null", name);
		return;
	}
	fprintf(line, ",\"%s\":\"", name);
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		size_t length =
			*at < 0x80 ? *at >= ' ' && *at != '"' && *at != '\\' : utf8_length(at);

		/* A byte that is not UTF-8 is taken as Latin-1. */
		if (length)
			at += fwrite(at, 1, length, line) ? length : 1;
		else
			fprintf(line, "\\u%04x", *at++);
	}
	fputc('"', line);
}

void json_put_number(FILE *line, const char *name, uint64_t value)
{
	fprintf(line, ",\"%s\":%" PRIu64, name, value);
}

void json_put_number_if(FILE *line, bool known, const char *name, uint64_t value)
{
	if (known)
		json_put_number(line, name, value);
	else
		json_put_text(line, name, NULL);
}
