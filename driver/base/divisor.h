/*
 * Exact division by a fixed number, with a multiplication and a rotation (Granlund and Montgomery,
 * "Division by Invariant Integers using Multiplication", section 9). Blocks of 520 bytes then
 * cost an I/O no more than blocks of 512.
 */
#pragma once

#include <stdint.h>

struct divisor {
	uint64_t inverse; /* of its odd factor, modulo 2^64 */
	unsigned int shift;
};

static inline struct divisor divisor_of(uint64_t value)
{
	unsigned int shift = (unsigned int)__builtin_ctzll(value);
	uint64_t odd = value >> shift, inverse = odd;

	/* Each of Newton's steps doubles the correct bits, of which there are three at first. */
	for (int step = 0; step < 5; step++)
		inverse *= 2 - odd * inverse;
	return (struct divisor){ inverse, shift };
}

/* If `value` is no multiple, the result is above UINT64_MAX / divisor, so a range check fails. */
static inline uint64_t divide_exactly(uint64_t value, struct divisor divisor)
{
	value *= divisor.inverse;
	return value >> divisor.shift | value << (-divisor.shift & 63);
}
