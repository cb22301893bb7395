/* lib/explain/activity.h: what each thread was running, to be looked up by time.
 *
 * The items go to a scratch file, and only an index of blocks stays in memory. */
#pragma once

#include "lib/base/spill.h"
#include "lib/base/spilled_map.h"
#include "lib/model/span_context.h"

enum activity_kind {
	ACTIVITY_SAMPLE,
	ACTIVITY_GC,
	ACTIVITY_HOLD,        /* one long callback of an event loop */
	ACTIVITY_ALLOCATIONS, /* a heap profile with garbage, since the one before */
	ACTIVITY_KIND_COUNT,
};

enum activity_owner {
	OWNER_UNKNOWN, /* the sender does not say */
	OWNER_NONE,
	OWNER_SPAN,
};

struct activity_item {
	int64_t start_ns, end_ns;
	int64_t allocator_ns; /* of a sample: when `allocator` was seen to run */
	union {
		struct trace_id trace_id;
		struct {
			uint64_t bytes, all_bytes; /* of allocations: the allocator's, and all */
		};
	};
	uint64_t span_id;
	uint32_t frame;      /* the application's function, or 0 */
	uint32_t allocator;  /* the same, except that a constructor gives way to its caller */
	uint32_t request;    /* a text: the name of the request that held the loop */
	uint32_t trace_name; /* a text, for a trace id that is not 32 digits */
	uint8_t owner;
	bool is_gc; /* a sample of the collector */
};

struct activity_series {
	struct activity_block {
		int64_t end_ns;
		uint64_t offset, count;
	} * blocks;
	size_t count, capacity;
};

struct thread_activity {
	struct activity_series series[ACTIVITY_KIND_COUNT];
	bool names_owners;  /* its samples say which span they ran for */
	bool reports_waits; /* a request on it that is not waiting is running */
};

struct activity {
	struct catalog *catalog;
	struct thread_activity *threads;
	size_t thread_capacity;
	struct map thread_of_process;
	struct spilled_map thread_of_span;
	struct spilled_map sums; /* see profile_sums.h */

	struct spill spill;
	/* The block of each kind that is being filled, and later the one last read. */
	struct activity_buffer {
		struct buffer items;
		uint32_t thread;
		uint64_t offset;
		struct activity_item last;
	} buffers[ACTIVITY_KIND_COUNT];
	int error;
};

void activity_init(struct activity *activity, struct catalog *catalog, const char *scratch_dir);
struct thread_activity *activity_add_thread(struct activity *activity, uint32_t thread);
/* A thread's items of one kind must come together, in time order, and must not overlap. */
void activity_append(struct activity *activity, enum activity_kind kind, uint32_t thread,
		     const struct activity_item *item);
void activity_note_wait(struct activity *activity, uint32_t thread);
/* Call between the last add and the first lookup. */
void activity_close(struct activity *activity);
/* Returns 0, or the first error of the scratch files as a negative errno. */
int activity_free(struct activity *activity);

const struct thread_activity *activity_of_thread(const struct activity *activity, uint32_t thread);
/* The thread on which a sample or a hold names the span, or 0. */
uint32_t activity_thread_of_span(struct activity *activity, struct trace_id trace_id,
				 uint64_t span_id);
/* `thread` if anything is known of it, else such a thread of its process, else `thread`. */
uint32_t activity_thread_near(const struct activity *activity, uint32_t thread);
/* Finds the first item that ends after `from_ns`. False unless it starts before `to_ns`. */
bool activity_find(struct activity *activity, uint32_t thread, enum activity_kind kind,
		   int64_t from_ns, int64_t to_ns, struct activity_item *item);

/* Visits the items that overlap a stretch of time. `item` is a struct activity_item. */
#define EACH_ACTIVITY(item, activity, thread, kind, from_ns, to_ns) \
	for ((item).end_ns = (from_ns);                             \
	     activity_find(activity, thread, kind, (item).end_ns, to_ns, &(item));)
