/* lib/base/compiler.h: the few compiler extensions the code relies on. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN and MAX */

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(format_index) \
	__attribute__((format(printf, (format_index), (format_index) + 1)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
	((__typeof__(type) *)((char *)(pointer) - (offsetof(type, member))))

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored formats are little-endian");

/* What a comparison function for qsort() returns. */
#define ASCENDING(first, second) (((first) > (second)) - ((first) < (second)))
#define DESCENDING(first, second) ASCENDING(second, first)
