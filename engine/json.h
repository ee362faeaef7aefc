/* The engine's files have one JSON object on each line. Each field here starts with a comma. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* NULL is null. */
void json_put_text(FILE *line, const char *name, const char *text);
void json_put_number(FILE *line, const char *name, uint64_t value);
void json_put_number_if(FILE *line, bool known, const char *name, uint64_t value);
