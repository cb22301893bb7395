/* lib/rules/trees.h: knows which events lie inside the slices that a rule has chosen.
 *
 * Events come in the timeline's order, so a root comes before all that it holds.
 * What arrives in another segment than its root is found by windows of time. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/track_table.h"
#include "lib/rules/windows.h"

/* Of one segment, for samples and other segments; and of those, how many are handed on. */
#define TREES_MAX_WINDOWS 65536
#define TREES_MAX_SAVED 8192

/* The trees that are open at this point of the current track. A zeroed one has none. */
struct open_trees {
	bool any;
	uint32_t thread;
	int64_t until_ns;
	struct map async_until; /* by async key, as a word that is never 0 */
	size_t prune_at;
};

/* False if too many are open at once. */
bool open_trees_add(struct open_trees *trees, const struct catalog *catalog,
		    const struct event *root);
bool open_trees_hold(const struct open_trees *trees, const struct catalog *catalog,
		     const struct event *event);
void open_trees_free(struct open_trees *trees);

/* Names tracks by keys that mean the same in every segment. Set `catalog` and zero the rest. */
struct track_keys {
	const struct catalog *catalog;
	uint64_t *of_thread, *of_process;
	size_t thread_capacity, process_capacity;
};

/* The window that an event takes up: on its async id, on its thread, or among its
 * thread's samples. */
struct window window_of(struct track_keys *keys, const struct event *event);
/* Where the samples that a root holds are. */
struct window sample_window_of(struct track_keys *keys, const struct event *root);
void track_keys_free(struct track_keys *keys);
