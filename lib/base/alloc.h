/* lib/base/alloc.h: allocation that cannot fail.
 *
 * Every table that input can grow has its own limit, so running out of memory
 * is not an input error. It ends the process with status 71, and the spool is finished by
 * the next one. That is no crash, so no segment is blamed for it. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "lib/base/compiler.h"

/* Zeroed. */
void *must_alloc(size_t bytes) __attribute__((returns_nonnull, malloc));
/* For what a library has allocated. */
void *must_have(void *memory) __attribute__((returns_nonnull));
void *must_realloc(void *memory, size_t bytes) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Maps a large working area. unmap() returns it to the kernel at once. */
void *must_map(size_t bytes) __attribute__((returns_nonnull));
void unmap(void *memory, size_t bytes);

void *array_grow(void *items, size_t *capacity, size_t count, size_t item_bytes)
	__attribute__((returns_nonnull));

/* Makes `items[count - 1]` valid. New items are zero. */
#define ARRAY_RESERVE(items, capacity, count)                               \
	do {                                                                \
		if (unlikely((count) > (capacity)))                         \
			(items) = array_grow(items, &(capacity), count,     \
					     sizeof(__typeof__(*(items)))); \
	} while (0)
