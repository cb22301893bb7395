/* lib/rules/windows.h: stretches of time, each on a track that a key names. A zeroed set
 * is empty. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/heap.h"

/* Stored as it is. A change here changes SPOOL_VERSION. */
struct window {
	uint64_t key;
	int64_t start_ns, end_ns;
};

struct windows {
	struct window *items; /* in the order added */
	size_t count, capacity;
	struct window
		*index;     /* by key and start, with ends that never fall; NULL when out of date */
	struct heap by_age; /* of the items, if they were added with one */
};

/* Saved sets follow each other, and a change of rules must not take one kind for the other. */
enum windows_kind {
	WINDOWS_KEPT,
	WINDOWS_REFUSED
};

void windows_add(struct windows *windows, struct window window);
/* For a set that holds only the `max_count` youngest. */
void windows_add_if_young(struct windows *windows, struct window window, int64_t age_ns,
			  size_t max_count);
/* Whether one window holds all of `inner`. Sorts the set if it has changed. */
bool windows_hold(struct windows *windows, struct window inner);
void windows_free(struct windows *windows);

/* Appends the last `max_count` of both sets together. */
void windows_save(struct buffer *out, enum windows_kind kind, const struct windows *older,
		  const struct windows *newer, size_t max_count);
/* Takes what windows_save() appended off the front of `saved`, if that is there. */
void windows_load(struct windows *windows, enum windows_kind kind, struct str *saved);
