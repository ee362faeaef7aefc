/* Hints to the compiler, by Linux's names. A front end's own headers may have defined them. */
#pragma once

#include <stddef.h>

#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define assume(condition) ((condition) ? (void)0 : __builtin_unreachable())

/* For what an I/O seldom needs, so that it takes no registers from what every I/O does. */
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((noinline, cold))
#define ALWAYS_INLINE inline __attribute__((always_inline))
