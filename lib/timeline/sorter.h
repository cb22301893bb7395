/* lib/timeline/sorter.h: sorts any number of events in a fixed amount of memory.
 *
 * Add them all, call sorter_rewind(), and take them with sorter_next(). What
 * does not fit is sorted in runs, written to a scratch file and merged. Equal
 * keys keep the order they were added in. The first disk error sticks. */
#pragma once

#include "lib/base/pages.h"
#include "lib/timeline/keysort.h"
#include "lib/timeline/ordered_event.h"

#define SORTER_MIN_BYTES (256 * KiB)

/* Sets the key from the header, the extras and sorter_order_of() alone. The low half of the last
 * word must be 0. */
typedef void sort_key_fn(const void *context, const struct event *event, struct sort_key *key);

struct sorter {
	/* Set these and zero the rest. */
	sort_key_fn *key_of;
	const void *key_context;
	size_t memory_bytes;
	size_t *spare_bytes; /* may be NULL; more memory, for the first sorter that runs out */
	const char *scratch_dir;

	int error;
	uint64_t total; /* events added */

	/* Keys from the start of the room and events from its end; while merging, a buffer for each
	 * run. */
	char *memory;
	char *mapping; /* unless the room is small: the pages of `file`, and then the room */
	size_t mapping_bytes, room_bytes, used_bytes, count;
	bool is_sorted;
	size_t next;
	uint64_t group;

	struct page_writer file; /* open unless file_bytes is 0 */
	uint64_t file_bytes;
	struct sorted_run *runs;
	size_t run_count, run_capacity;
	struct run_cursor *cursors, **heap;
	size_t heap_count;
	bool top_taken;
	bool has_stubs;
	struct buffer large_event;
};

/* Returns the copy, whose header may be changed until the next call. `order` is kept beside it. */
struct event *sorter_add_in_order(struct sorter *sorter, const struct event *event, uint32_t order);

static inline struct event *sorter_add(struct sorter *sorter, const struct event *event)
{
	return sorter_add_in_order(sorter, event, 0);
}

/* Only for an event that a sorter has returned or passed to `key_of`, and not for a copy of it. */
ALWAYS_INLINE uint32_t sorter_order_of(const struct event *event)
{
	return CONTAINER_OF(event, const struct ordered_event, event)->order;
}

/* Starts, or starts again, from the first event. Nothing may be added afterwards. */
void sorter_rewind(struct sorter *sorter);
/* The event is valid until the next call. NULL at the end. */
struct event *sorter_next(struct sorter *sorter);

/* The first word of the key of the event last taken. */
static inline uint64_t sorter_group(const struct sorter *sorter)
{
	return sorter->group;
}

/* Returns 0 or the first error. Leaves it empty and usable. */
int sorter_free(struct sorter *sorter);
