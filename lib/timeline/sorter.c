#include "lib/timeline/sorter.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define RUN_BUFFER_MIN_BYTES (2 * SORTER_MAX_EVENT_BYTES)
#define RUN_BUFFER_MAX_BYTES (2 * MiB)
/* The last events stay in memory if that leaves this much for each run. With less, the further
 * reads cost more than writing them does. */
#define RUN_BUFFER_AMPLE_BYTES (384 * KiB)
#define PREFETCH_DISTANCE 24
/* Up to here the memory comes from the heap: mapping it would cost more than a small sort. */
#define SMALL_BYTES (64 * KiB)

struct sorted_run {
	uint64_t start, end;
};

struct run_cursor {
	struct sort_key key; /* of the event at `at` */
	char *at, *filled, *buffer;
	size_t number, buffer_bytes;
	struct sorted_run unread;
};

/* Where a large event is in the file. A stub has this in place of flow points, and is known by it:
 * it is shorter than any flow point. */
struct location {
	uint64_t offset, size;
};

_Static_assert(sizeof(struct location) < sizeof(struct event), "a stub could not be recognised");

static void make_room(struct sorter *sorter);
static void spill(struct sorter *sorter);

static COLD void open_file(struct sorter *sorter)
{
	int fd = file_open_scratch(sorter->scratch_dir);

	while (!sorter->mapping)
		make_room(sorter);
	page_writer_open(&sorter->file, fd, sorter->mapping,
			 (size_t)(sorter->memory - sorter->mapping), true);
	if (fd < 0)
		sorter->error = sorter->file.error = fd;
}

ALWAYS_INLINE void write_out(struct sorter *sorter, const struct event *event, uint32_t order)
{
	if (unlikely(!sorter->file_bytes))
		open_file(sorter);

	size_t size = ordered_event_bytes(event);
	char *to = sorter->file.pages + sorter->file.len;

	sorter->file_bytes += size;
	if (likely(size < sorter->file.capacity - sorter->file.len)) {
		sorter->file.len += size;
		/* The last write to disk has evicted these pages from the CPU cache. */
		__builtin_prefetch(to + 3072, 1);
		__builtin_prefetch(to + 3136, 1);
		ordered_event_put(to, event, order);
	} else {
		page_writer_append(&sorter->file, &order, sizeof(order));
		page_writer_append(&sorter->file, event, event->size);
	}
}

static void commit(struct sorter *sorter)
{
	if (sorter->file_bytes && !sorter->error)
		sorter->error = page_writer_commit(&sorter->file);
}

/* Reads the whole pages that hold those bytes, and returns where the first byte is, or NULL. */
static char *read_back(struct sorter *sorter, char *pages, size_t len, uint64_t offset)
{
	size_t skipped = offset % PAGE_BYTES, wanted = pages_round_up(skipped + len);
	ssize_t got = sorter->error
			      ? sorter->error
			      : file_read_at(sorter->file.fd, pages, wanted, offset - skipped);

	if (got < (ssize_t)(skipped + len))
		sorter->error = got < 0 ? (int)got : -EIO;
	return sorter->error ? NULL : pages + skipped;
}

ALWAYS_INLINE struct sort_key *keys_of(const struct sorter *sorter)
{
	return (struct sort_key *)sorter->memory;
}

/* In memory and in the file, each event is stored as a `struct ordered_event`. */
ALWAYS_INLINE struct event *event_in(char *ordered)
{
	return &((struct ordered_event *)ordered)->event;
}

static void sort_batch(struct sorter *sorter)
{
	struct sort_key *keys = keys_of(sorter);

	if (sorter->count > sorter->sorted_count) {
		sorter_set_last_key(sorter);
		keysort(keys + sorter->sorted_count, keys + sorter->count,
			sorter->count - sorter->sorted_count);
	}
	sorter->sorted_count = sorter->count;
	sorter->batch_end = sorter->count + SORTER_BATCH_KEYS;
}

static void move_to(struct sorter *sorter, char *memory, size_t room_bytes)
{
	memmove(memory + room_bytes - sorter->used_bytes,
		sorter_address_of(sorter, (uint32_t)sorter->used_bytes), sorter->used_bytes);
	if (memory != sorter->memory)
		memcpy(memory, sorter->memory, sorter->count * sizeof(struct sort_key));
	sorter->memory = memory;
	sorter->room_bytes = room_bytes;
}

static size_t usable_bytes(size_t bytes)
{
	return pages_round_down(MIN(MAX(bytes, SORTER_MIN_BYTES), (size_t)UINT32_MAX));
}

static size_t mapped_room_bytes(const struct sorter *sorter)
{
	return (size_t)(sorter->mapping + sorter->mapping_bytes - sorter->memory);
}

/* Rounds up if that adds little. The rest would otherwise take a fault for each small page. */
static size_t fill_huge_pages(size_t bytes)
{
	size_t missing = -bytes % HUGE_PAGE_BYTES;

	return missing <= MIN(bytes / 4, MiB) ? bytes + missing : bytes;
}

/* What is mapped and not yet used takes no memory. */
static void make_room(struct sorter *sorter)
{
	size_t most_bytes = usable_bytes(sorter->memory_bytes +
					 (sorter->spare_bytes ? *sorter->spare_bytes : 0));
	char *small = sorter->memory;

	if (!sorter->memory) {
		sorter->memory = must_realloc(NULL, SMALL_BYTES);
		sorter->room_bytes = SMALL_BYTES;
	} else if (!sorter->mapping) {
		size_t file_page_bytes = sorter->memory_bytes < HUGE_PAGE_BYTES ? 256 * KiB : MiB;

		sorter->mapping_bytes = fill_huge_pages(file_page_bytes + most_bytes);
		sorter->mapping = must_map(sorter->mapping_bytes);
		move_to(sorter, sorter->mapping + file_page_bytes,
			sorter->spare_bytes && *sorter->spare_bytes
				? usable_bytes(sorter->memory_bytes)
				: MIN(sorter->mapping_bytes - file_page_bytes,
				      usable_bytes(SIZE_MAX)));
		free(small);
	} else if (sorter->spare_bytes &&
		   MIN(most_bytes, mapped_room_bytes(sorter)) > sorter->room_bytes) {
		move_to(sorter, sorter->memory, MIN(most_bytes, mapped_room_bytes(sorter)));
		*sorter->spare_bytes = 0;
	} else {
		spill(sorter);
	}
}

void sorter_limit(struct sorter *sorter, size_t memory_bytes)
{
	size_t room_bytes = usable_bytes(memory_bytes);

	sorter->memory_bytes = MIN(sorter->memory_bytes, memory_bytes);
	if (!sorter->mapping || mapped_room_bytes(sorter) <= room_bytes)
		return;
	if (sorter->used_bytes + sorter_key_bytes(sorter->count + 2) > room_bytes)
		spill(sorter);
	if (sorter->room_bytes > room_bytes)
		move_to(sorter, sorter->memory, room_bytes);

	/* Also if it was never used, since a huge page may have made it resident. */
	size_t freed_bytes = mapped_room_bytes(sorter) - room_bytes;

	unmap(sorter->memory + room_bytes, freed_bytes);
	sorter->mapping_bytes -= freed_bytes;
}

static COLD struct event *add_large(struct sorter *sorter, const struct event *event,
				    uint32_t order)
{
	struct location location = { sorter->file_bytes, ordered_event_bytes(event) };
	struct event_extras extras = event_extras(event);
	struct buffer stub = { 0 };

	write_out(sorter, event, order);
	event_append(&stub, event, STR(""), &extras);
	sorter->largest_bytes = MAX(sorter->largest_bytes, event->size);

	struct event *copy =
		sorter_add_in_order(sorter, event_set_flows(&stub, STR_OF_VALUE(location)), order);

	buffer_free(&stub);
	return copy;
}

ALWAYS_INLINE bool is_stub(const struct event *event)
{
	return str_end(event_fields(event)) + sizeof(struct location) ==
	       (const char *)event + event->size;
}

/* Returns the large event that `stub` stands for. */
static COLD struct event *resolve_stub(struct sorter *sorter, struct event *stub)
{
	struct location location;

	memcpy(&location, str_end(event_fields(stub)), sizeof(location));
	buffer_reset(&sorter->large_event, location.size + 64 * KiB);

	char *room = buffer_room(&sorter->large_event, location.size + 3 * PAGE_BYTES);
	char *ordered = read_back(sorter, room + -(uintptr_t)room % PAGE_BYTES, location.size,
				  location.offset);

	if (!ordered)
		return NULL;

	/* The caller of sorter_add() may have changed the stub's header. */
	struct event header = *stub, *event = event_in(ordered);

	header.size = event->size;
	header.args_bytes = event->args_bytes;
	*event = header;
	return event;
}

COLD struct event *sorter_add_slowly(struct sorter *sorter, const struct event *event,
				     uint32_t order)
{
	if (ordered_event_bytes(event) > SORTER_MAX_EVENT_BYTES)
		return add_large(sorter, event, order);
	if (sorter->count == sorter->batch_end)
		sort_batch(sorter);
	else
		make_room(sorter);
	return sorter_add_in_order(sorter, event, order);
}

struct event *sorter_add(struct sorter *sorter, const struct event *event)
{
	return sorter_add_in_order(sorter, event, 0);
}

/* A run's buffer has space for the first part of an event that the last read cut off, followed by
 * whole pages. Only the first read of a run starts inside a page, and it has no such part. */
static bool refill(struct sorter *sorter, struct run_cursor *cursor)
{
	uint64_t offset = cursor->unread.start;
	size_t kept = (size_t)(cursor->filled - cursor->at);
	size_t len = MIN(cursor->buffer_bytes - SORTER_MAX_EVENT_BYTES - offset % PAGE_BYTES,
			 cursor->unread.end - offset);
	char *pages = cursor->buffer + SORTER_MAX_EVENT_BYTES;

	memmove(pages - kept, cursor->at, kept);

	char *first = len ? read_back(sorter, pages, len, offset) : NULL;

	if (!first)
		return false;
	cursor->at = first - kept;
	cursor->filled = first + len;
	cursor->unread.start += len;
	return true;
}

/* Makes the event at `at` whole and takes its key. False at the end of the run. */
ALWAYS_INLINE bool load(struct sorter *sorter, struct run_cursor *cursor)
{
	for (size_t left; unlikely((left = (size_t)(cursor->filled - cursor->at)) <
					   sizeof(struct ordered_event) ||
				   left < ordered_event_bytes(event_in(cursor->at)));)
		if (!refill(sorter, cursor))
			return false;
	sorter->key_of(sorter->key_context, event_in(cursor->at), &cursor->key);
	cursor->key.words[SORT_KEY_WORDS - 1] |= cursor->number;
	return true;
}

/* The top of the heap has only one child. The top key mostly stays on top, and then one
 * comparison is enough. */
ALWAYS_INLINE void sift_down(struct sorter *sorter, size_t i)
{
	const struct sort_key **heap = sorter->heap, *key = heap[i];

	for (size_t child = MAX(2 * i, 1); child < sorter->heap_count; i = child, child = 2 * i) {
		child += i && child + 1 < sorter->heap_count &&
			 sort_key_before(heap[child + 1], heap[child]);
		if (likely(sort_key_before(key, heap[child])))
			break;
		heap[i] = heap[child];
		heap[child] = key;
	}
}

/* Whole pages. */
struct area {
	char *start;
	size_t bytes;
};

/* Merges the batches in memory and these runs, which divide `buffers` among them. */
static void start_merge(struct sorter *sorter, const struct sorted_run *runs, size_t count,
			struct area buffers)
{
	size_t buffer_bytes =
		MIN(pages_round_down(buffers.bytes / MAX(count, 1)), RUN_BUFFER_MAX_BYTES);
	size_t most_keys = count + sorter->count / SORTER_BATCH_KEYS + 1;

	sorter->cursors = must_realloc(sorter->cursors, count * sizeof(struct run_cursor));
	sorter->heap = must_realloc(sorter->heap, most_keys * sizeof(struct sort_key *));
	sorter->heap_count = 0;
	sorter->top_taken = false;
	sort_batch(sorter);
	for (size_t i = 0; i < sorter->count; i += SORTER_BATCH_KEYS)
		sorter->heap[sorter->heap_count++] = keys_of(sorter) + i;
	for (size_t i = 0; i < count; i++) {
		char *buffer = buffers.start + i * buffer_bytes;

		sorter->cursors[i] = (struct run_cursor){ .at = buffer,
							  .filled = buffer,
							  .buffer = buffer,
							  .number = i,
							  .buffer_bytes = buffer_bytes,
							  .unread = runs[i] };
		if (load(sorter, &sorter->cursors[i]))
			sorter->heap[sorter->heap_count++] = &sorter->cursors[i].key;
	}
	for (size_t i = (sorter->heap_count + 1) / 2; i--;)
		sift_down(sorter, i);
}

/* `count` or more for the key of a cursor. */
ALWAYS_INLINE size_t index_of_key(const struct sorter *sorter, const struct sort_key *key)
{
	return ((uintptr_t)key - (uintptr_t)keys_of(sorter)) / sizeof(*key);
}

ALWAYS_INLINE char *address_of_key(const struct sorter *sorter, const struct sort_key *key)
{
	return index_of_key(sorter, key) < sorter->count
		       ? sorter_address_of(sorter, (uint32_t)key->words[SORT_KEY_WORDS - 1])
		       : CONTAINER_OF(key, struct run_cursor, key)->at;
}

/* Returns the next key of the same batch or run, or NULL. */
ALWAYS_INLINE const struct sort_key *key_after(struct sorter *sorter, const struct sort_key *key)
{
	size_t index = index_of_key(sorter, key);

	if (index < sorter->count) {
		if (likely(index + PREFETCH_DISTANCE < sorter->count)) {
			const char *soon = address_of_key(sorter, key + PREFETCH_DISTANCE);

			__builtin_prefetch(soon);
			__builtin_prefetch(soon + 64);
		}
		return likely(++index % SORTER_BATCH_KEYS && index < sorter->count) ? key + 1
										    : NULL;
	}

	struct run_cursor *cursor = CONTAINER_OF(key, struct run_cursor, key);

	cursor->at += ordered_event_bytes(event_in(cursor->at));
	/* It has just been read from disk, so it is in no CPU cache. */
	__builtin_prefetch(cursor->at + 1024);
	__builtin_prefetch(cursor->at + 1088);
	return load(sorter, cursor) ? key : NULL;
}

ALWAYS_INLINE struct event *next_merged(struct sorter *sorter)
{
	if (likely(sorter->top_taken && sorter->heap_count)) {
		const struct sort_key *next = key_after(sorter, sorter->heap[0]);

		sorter->heap[0] = likely(next) ? next : sorter->heap[--sorter->heap_count];
		sift_down(sorter, 0);
	}
	sorter->top_taken = true;
	return sorter->heap_count ? event_in(address_of_key(sorter, sorter->heap[0])) : NULL;
}

static void spill(struct sorter *sorter)
{
	uint64_t start = sorter->file_bytes;

	start_merge(sorter, NULL, 0, (struct area){ 0 });
	for (const struct event *event; (event = next_merged(sorter));)
		write_out(sorter, event, sorter_order_of(event));
	ARRAY_RESERVE(sorter->runs, sorter->run_capacity, sorter->run_count + 1);
	sorter->runs[sorter->run_count++] = (struct sorted_run){ start, sorter->file_bytes };
	sorter->used_bytes = sorter->count = sorter->sorted_count = sorter->batch_end = 0;
}

/* The larger of the room between keys and events, and the file's buffer. The first page of that
 * holds the end of the file. */
static struct area unused_area(const struct sorter *sorter)
{
	size_t start = pages_round_up(sorter->count * sizeof(struct sort_key));
	size_t end = MAX(pages_round_down(sorter->room_bytes - sorter->used_bytes), start);

	if (end - start < sorter->file.capacity)
		return (struct area){ sorter->file.pages + PAGE_BYTES,
				      sorter->file.capacity - PAGE_BYTES };
	return (struct area){ sorter->memory + start, end - start };
}

/* Merges neighbouring runs, no more than it must, until the rest can be merged at once. */
static void reduce_runs(struct sorter *sorter)
{
	size_t max_runs = sorter->room_bytes / RUN_BUFFER_MIN_BYTES;

	for (size_t first = 0; sorter->run_count > max_runs; first++) {
		size_t count = MIN(max_runs, sorter->run_count - max_runs + 1);
		uint64_t start = sorter->file_bytes;

		if (first + count > sorter->run_count)
			first = 0;
		commit(sorter);
		start_merge(sorter, sorter->runs + first, count,
			    (struct area){ sorter->memory, sorter->room_bytes });
		for (const struct event *event; (event = next_merged(sorter));)
			write_out(sorter, event, sorter_order_of(event));
		sorter->runs[first] = (struct sorted_run){ start, sorter->file_bytes };
		memmove(sorter->runs + first + 1, sorter->runs + first + count,
			(sorter->run_count - first - count) * sizeof(*sorter->runs));
		sorter->run_count -= count - 1;
	}
}

/* Among equal keys the runs come first, so their numbers must be below every event's distance. */
static bool can_merge_from_memory(const struct sorter *sorter)
{
	return sorter->count && sorter->run_count < sizeof(struct ordered_event) &&
	       unused_area(sorter).bytes >= sorter->run_count * RUN_BUFFER_AMPLE_BYTES;
}

void sorter_rewind(struct sorter *sorter)
{
	struct area buffers = { sorter->memory, sorter->room_bytes };

	if (sorter->run_count && can_merge_from_memory(sorter)) {
		buffers = unused_area(sorter);
	} else if (sorter->run_count) {
		if (sorter->count)
			spill(sorter);
		reduce_runs(sorter);
	}
	commit(sorter);
	start_merge(sorter, sorter->runs, sorter->run_count, buffers);
}

struct event *sorter_next(struct sorter *sorter)
{
	struct event *event = next_merged(sorter);

	if (!event)
		return NULL;
	sorter->group = sorter->heap[0]->words[0];
	if (likely(!sorter->largest_bytes))
		return event;
	if (is_stub(event))
		return resolve_stub(sorter, event);
	if (sorter->large_event.capacity > MiB)
		buffer_free(&sorter->large_event);
	return event;
}

int sorter_free(struct sorter *sorter)
{
	int error = sorter->error;

	if (sorter->file_bytes && sorter->file.fd >= 0)
		close(sorter->file.fd);
	if (!sorter->mapping)
		free(sorter->memory);
	unmap(sorter->mapping, sorter->mapping_bytes);
	free(sorter->runs);
	free(sorter->cursors);
	free(sorter->heap);
	buffer_free(&sorter->large_event);
	*sorter = (struct sorter){ .key_of = sorter->key_of,
				   .key_context = sorter->key_context,
				   .memory_bytes = sorter->memory_bytes,
				   .scratch_dir = sorter->scratch_dir };
	return error;
}
