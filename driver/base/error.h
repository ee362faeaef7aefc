/* The driver never prints: a function that fails fills one of these and returns -1. */
#pragma once

#include <errno.h>

struct vn_error {
	int code;	/* a positive errno, or 0 */
	char text[700]; /* the cause with its numbers, then the remedy */
};

void vn_error_set(struct vn_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Puts "subject: " before the text. */
void vn_error_name(struct vn_error *error, const char *subject);

/* A macro, so that analysers see that a failure is never 0. */
#define vn_fail(error, code, ...) (vn_error_set(error, code, __VA_ARGS__), -1)

#define vn_out_of_memory(error) vn_fail(error, ENOMEM, "out of memory.")
