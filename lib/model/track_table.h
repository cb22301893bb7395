/* lib/model/track_table.h: what a segment knows of its processes and threads, and how files
 * show them. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/catalog.h"
#include "lib/model/event.h"
#include "lib/model/weight.h"

struct process_info {
	uint32_t name, program, labels, source, host; /* texts */
	uint32_t first_thread; /* stands for the process where tracks are sorted by thread */
	int32_t sort_index;
	int64_t clock_shift_ns;
	int64_t script_user, scripts_ns; /* see frame_mapper.h; 0 if its frames stay as they are */
	bool present;                    /* in this segment, and not only in the checkpoint */
	bool timed;                      /* first_ns and last_ns are set */
	int64_t first_ns, last_ns;
	/* The process's current time, at which its open slices are cut. It is like `last_ns`, but
	 * ignores times in the future and times from before the wall clock was set. */
	int64_t now_ns;
	bool has_now;
	/* Its time by its last heartbeat, which goes on while it is silent, and the wall time of
	 * that heartbeat. The latter is 0 if it has none. */
	int64_t alive_ns, heartbeat_ns;
	bool runs_ahead; /* all its times have been in the future, so `now_ns` follows them */
	bool has_open_begin;
	/* Some event of it has a trace id that is only an arg; one has a span or parent id so. */
	bool has_trace_ids, has_span_ids;
	uint32_t finished_flows; /* how many are candidates for the checkpoint */
	bool has_earlier;
	int64_t earlier_ns; /* its latest time in the segments before */
	int64_t seen_ns;    /* wall time of the last segment it was present in */

	/* Set by track_table_finalize(). */
	int32_t pid;
	int64_t axis_start_ns, axis_end_ns; /* shared by all processes on the same clock */
};

struct thread_info {
	uint32_t name;
	int32_t sort_index;
	int32_t tid; /* set by track_table_finalize() */
	bool present, has_open_begin;
	uint16_t kinds; /* a bit for each kind of event on it, async ones aside */
	uint64_t event_count;
	int64_t seen_ns;
	enum sample_unit unit;
	int64_t interval_ns; /* of its samples that state no length; 0 if unknown */
	uint64_t sample_count, weight_ns, weight_divisor_ns; /* unless the unit is ticks */
	uint64_t stack_bytes,
		changed_stack_bytes; /* of all samples; in frames that the sample before lacks */
};

/* Set `catalog` and zero the rest. Both arrays are indexed by its numbers. */
struct track_table {
	const struct catalog *catalog;
	struct process_info *processes;
	struct thread_info *threads;
	size_t process_capacity, thread_capacity;
	uint32_t thread_count;
	/* By trace_id_hash(): where a trace sorts, which is about its start. Some may be missing.
	 */
	struct map trace_starts;
	/* By nesting_key_of(): where a slice that began in an earlier segment goes on, and where
	 * one that is still open is cut. The times are stored plus EVENT_MAX_NS + 1. */
	struct map resumed_at, cut_at;
	uint64_t last_resumed, first_cut; /* of all in those; 0 if there is none */
	bool has_silent_pieces;           /* open ones whose process has a later heartbeat */
	/* May be NULL. Rules lower it to the wall time at which an open slice of a connected
	 * process will be old enough to match. */
	int64_t *next_match_ns;
};

/* Adds entries for the processes and threads that are new in the catalog. */
void track_table_grow(struct track_table *track_table);
void track_table_set_property(struct track_table *track_table, const struct event *property);
/* Fills in `event` from `event->thread` and `event->property`. False if that has no value. */
bool track_table_get_property(const struct track_table *track_table, struct event *event);
/* Once all events are in: gives out ids that viewers accept, and works out the time axes. */
void track_table_finalize(struct track_table *track_table);
void track_table_free(struct track_table *track_table);

/* These append the name that a viewer shows, if any. If the id had to change, it includes the
 * original. */
void track_table_append_process_name(const struct track_table *track_table, uint32_t process,
				     struct buffer *out);
void track_table_append_thread_name(const struct track_table *track_table, uint32_t thread,
				    struct buffer *out);
/* The same with ids, and never empty: "api (pid 7)", and "api (pid 7) / main (tid 7)". */
void track_table_append_process_title(const struct track_table *track_table, uint32_t process,
				      struct buffer *out);
void track_table_append_thread_title(const struct track_table *track_table, uint32_t thread,
				     struct buffer *out);
/* How many threads have any of these kinds of event. */
uint32_t track_table_threads_with(const struct track_table *track_table, unsigned kinds);
/* Sets the first and last time of all processes. Returns the first thread of a process that has
 * times, or 0. */
uint32_t track_table_span(const struct track_table *track_table, int64_t *start_ns,
			  int64_t *end_ns);

static inline struct process_info *process_info_of(const struct track_table *track_table,
						   uint32_t thread)
{
	return &track_table->processes[catalog_process_of(track_table->catalog, thread)];
}

/* Where an open piece ends, if the time for which its process has been silent counts too. */
static inline int64_t track_table_open_until_ns(const struct track_table *track_table,
						const struct event *piece)
{
	const struct process_info *process = process_info_of(track_table, piece->thread);

	return process->heartbeat_ns ? MAX(process->alive_ns, event_end_ns(piece))
				     : event_end_ns(piece);
}

/* Equal for the slices that may nest by time: those of one thread, or of one async id. */
static inline uint64_t nesting_key_of(const struct track_table *track_table,
				      const struct event *slice)
{
	return event_is_async(slice)
		       ? hash_pair(event_id(slice),
				   catalog_process_of(track_table->catalog, slice->thread))
		       : slice->thread;
}

/* Notes a piece of a slice that rotation cut. */
void track_table_note_piece(struct track_table *track_table, const struct event *piece);
/* Whether a slice that lies in no piece may yet be part of the whole slice. A reader of the file
 * extends each piece to the whole, and so would nest it otherwise. */
bool track_table_may_enclose(const struct track_table *track_table, const struct event *slice);

/* An unfinished slice lasts until the latest time of its process. */
ALWAYS_INLINE void track_table_end_unfinished(const struct track_table *track_table,
					      struct event *event)
{
	if (unlikely(event->flags & EVENT_UNFINISHED) && event->kind == EVENT_SLICE)
		event->dur_ns =
			MAX(process_info_of(track_table, event->thread)->last_ns - event->ts_ns, 0);
}

static inline bool property_is_of_thread(enum property property)
{
	return property >= PROPERTY_THREAD_NAME && property <= PROPERTY_SAMPLE_UNIT;
}
