/* lib/rules/trees.h: tracks which events are inside the slices that a rule has selected.
 *
 * Events come in timeline order, so a root precedes everything that it contains. An event that
 * arrives in a different segment from its root is matched by time window. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/track_table.h"
#include "lib/rules/windows.h"

/* The most windows in one segment, for samples and other segments, and the most that are saved for
 * the next segment. */
#define TREES_MAX_WINDOWS 65536
#define TREES_MAX_SAVED 8192

/* The trees that are open at this point of the current track. A zeroed one has none. */
struct open_trees {
	bool any;
	uint32_t thread;
	int64_t until_ns;
	uint32_t open_thread;   /* that of the last root that is an open piece */
	struct map async_until; /* end times by async key, encoded to be nonzero */
	size_t prune_at;
};

/* False if too many are open at once. */
bool open_trees_add(struct open_trees *trees, const struct catalog *catalog,
		    const struct event *root);
bool open_trees_contain(const struct open_trees *trees, const struct catalog *catalog,
			const struct event *event);
/* The same for an open piece, which only a root that is open too is sure to contain. */
bool open_trees_contain_open(const struct open_trees *trees, const struct catalog *catalog,
			     const struct event *piece);
void open_trees_free(struct open_trees *trees);

/* Identifies tracks by keys that are the same in every segment. Set `catalog` and zero the rest. */
struct track_keys {
	const struct catalog *catalog;
	uint64_t *of_thread, *of_process;
	size_t thread_capacity, process_capacity;
};

/* The window that an event occupies: on its async id, its thread, or its thread's samples. */
struct window window_of(struct track_keys *keys, const struct event *event);
/* The time of a slice or sample, on the samples of its thread or of its whole process. */
struct window sample_window_of(struct track_keys *keys, const struct event *event,
			       bool is_process_wide);
/* The same for all pieces of a slice. */
uint64_t slice_key(struct track_keys *keys, const struct event *piece);
void track_keys_free(struct track_keys *keys);
