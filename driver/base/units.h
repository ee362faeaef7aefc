/* Sizes, times, and arithmetic on them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "base/compiler.h"
#include "base/pages.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* The controller's page, which PRPs count in. The kernel's may be larger: see base_page_size. */
#define SMALL_PAGE_SHIFT 12
#define SMALL_PAGE (UINT64_C(1) << SMALL_PAGE_SHIFT)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t value, uint64_t divisor)
{
	return value / divisor + (value % divisor != 0);
}

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t power_of_two_up(uint64_t value)
{
	return value <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

struct size_text {
	char text[24];
};

struct size_text format_size(uint64_t bytes);

/* "4 KiB", "1.5 GiB": an argument for printf's %s, valid to the end of the statement. */
#define SIZE_TEXT(bytes) (format_size(bytes).text)

/* Zeroed memory for free(), on cache lines that no other thread's data shares. */
void *cache_aligned_alloc(size_t bytes);
