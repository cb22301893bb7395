/* lib/rules/windows.h: sets of time ranges, each on a track identified by a key. A zeroed set is
 * empty. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/heap.h"

/* Written to disk as it is, so changing it needs a new SPOOL_VERSION. */
struct window {
	uint64_t key;
	int64_t start_ns, end_ns;
};

struct windows {
	struct window *items; /* in the order added */
	size_t count, capacity;
	struct window
		/* sorted by key and start, with a running maximum as end; NULL if stale */
		*index;
	struct heap by_age; /* used only by windows_add_if_young() */
};

/* Saved sets are stored back to back. The tag keeps one kind from being loaded as the other after
 * the rules change. */
enum windows_kind {
	WINDOWS_KEPT,
	WINDOWS_DROPPED,
	WINDOWS_SPANS,
};

void windows_add(struct windows *windows, struct window window);
/* Adds to a set that keeps only the `max_count` youngest windows. */
void windows_add_if_young(struct windows *windows, struct window window, int64_t age_ns,
			  size_t max_count);
/* Of such a set, which is not empty. */
int64_t windows_greatest_age(const struct windows *windows);
/* Whether any one window contains all of `inner`. Sorts the set if it has changed. */
bool windows_contain(struct windows *windows, struct window inner);
/* Whether any window has a moment of `other`. Both ends of each count. */
bool windows_overlap(struct windows *windows, struct window other);
void windows_free(struct windows *windows);

/* Appends the last `max_count` of both sets together. */
void windows_save(struct buffer *out, enum windows_kind kind, const struct windows *older,
		  const struct windows *newer, size_t max_count);
/* Consumes one set that windows_save() wrote from the front of `saved`, if its kind matches. */
void windows_load(struct windows *windows, enum windows_kind kind, struct str *saved);
