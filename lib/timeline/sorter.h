/* lib/timeline/sorter.h: sorts any number of events in a fixed amount of memory.
 *
 * Add them all, call sorter_rewind(), and take them with sorter_next(). Keys are sorted in batches,
 * while they are in the CPU's cache, and the batches are merged. What does not fit in memory is
 * written to a scratch file in sorted runs, which are merged too. Equal keys keep the order they
 * were added in. sorter_free() returns the first disk error. */
#pragma once

#include "lib/base/pages.h"
#include "lib/timeline/keysort.h"
#include "lib/timeline/ordered_event.h"

#define SORTER_MIN_BYTES (256 * KiB)
/* A larger event is written to the file at once and a stub is sorted in its place, so that a
 * small buffer for each run is always enough. */
#define SORTER_MAX_EVENT_BYTES (8 * KiB)
#define SORTER_BATCH_KEYS 8192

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

	/* The sorting area, of `room_bytes`. Keys fill it from the start and events from the end.
	 * While merging, it is a buffer for each run. */
	char *memory;
	char *mapping; /* NULL while the area is small; the pages of `file`, and then the area */
	size_t mapping_bytes, room_bytes, used_bytes, count;
	size_t sorted_count; /* keys in batches that are sorted */
	size_t batch_end;    /* the count at which the open batch is full; 0 before the first */
	uint64_t group;

	struct page_writer file; /* open unless file_bytes is 0 */
	uint64_t file_bytes;
	struct sorted_run *runs;
	size_t run_count, run_capacity;
	struct run_cursor *cursors;
	const struct sort_key **heap; /* the next key of each batch, and that of each cursor */
	size_t heap_count;
	bool top_taken;
	size_t largest_bytes; /* of the events that have stubs; 0 if none has */
	struct buffer large_event;
};

/* These four are private, and are here for sorter_add_in_order(). */
struct event *sorter_add_slowly(struct sorter *sorter, const struct event *event, uint32_t order);

/* With the room that keysort() needs for one batch. */
ALWAYS_INLINE size_t sorter_key_bytes(size_t count)
{
	return (count + MIN(count, SORTER_BATCH_KEYS)) * sizeof(struct sort_key);
}

/* `distance` is counted back from the end of the room. */
ALWAYS_INLINE char *sorter_address_of(const struct sorter *sorter, uint32_t distance)
{
	return sorter->memory + sorter->room_bytes - distance;
}

/* A key is made when the next event is added: the header is final by then, and still cached. */
ALWAYS_INLINE void sorter_set_last_key(struct sorter *sorter)
{
	struct sort_key *key = (struct sort_key *)sorter->memory + (sorter->count - 1);
	uint32_t distance = (uint32_t)sorter->used_bytes;

	sorter->key_of(sorter->key_context,
		       &((struct ordered_event *)sorter_address_of(sorter, distance))->event, key);
	key->words[SORT_KEY_WORDS - 1] |= distance;
}

/* Returns the copy, whose header may be changed until the next call. `order` is kept beside it.
 * A call would add 1% to the instructions from the socket to the files. */
ALWAYS_INLINE struct event *sorter_add_in_order(struct sorter *sorter, const struct event *event,
						uint32_t order)
{
	size_t size = ordered_event_bytes(event);

	if (unlikely(size > SORTER_MAX_EVENT_BYTES || sorter->count == sorter->batch_end ||
		     sorter->used_bytes + size + sorter_key_bytes(sorter->count + 2) >
			     sorter->room_bytes))
		return sorter_add_slowly(sorter, event, order);
	if (likely(sorter->count > sorter->sorted_count))
		sorter_set_last_key(sorter);
	sorter->used_bytes += size;
	sorter->count++;
	sorter->total++;
	return ordered_event_put(sorter_address_of(sorter, (uint32_t)sorter->used_bytes), event,
				 order);
}

/* The same, with order 0. */
struct event *sorter_add(struct sorter *sorter, const struct event *event);

/* Only for an event that a sorter has returned or passed to `key_of`, and not for a copy of it. */
ALWAYS_INLINE uint32_t sorter_order_of(const struct event *event)
{
	return CONTAINER_OF(event, const struct ordered_event, event)->order;
}

/* Lowers `memory_bytes`, and frees what it holds beyond that. Not after sorter_rewind(). */
void sorter_limit(struct sorter *sorter, size_t memory_bytes);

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
