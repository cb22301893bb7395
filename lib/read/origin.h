/* lib/read/origin.h: the state of one input stream: its sender, its clock and its rejected events.
 *
 * Readers go through here for threads, times and counting, so that those rules are the same for
 * every format. */
#pragma once

#include "lib/model/counts.h"
#include "lib/model/event_buffer.h"
#include "lib/model/frame_mapper.h"
#include "lib/model/weight.h"

/* What all streams that feed one event buffer share. The owner sets the first group. */
struct read_context {
	struct event_buffer *event_buffer;
	size_t max_event_bytes;
	size_t max_table_bytes; /* for what all readers together remember */
	size_t max_symbol_bytes;
	const char *sample_type; /* for a profile that has several; NULL for its default */
	const char *scratch_dir; /* NULL where the disk must not be waited for */
	/* May be NULL. Returns the sender of the tailed file that has this inode and belongs to
	 * `user`. If none is known yet it returns NULL, and the file gets `sender` once it is
	 * found. */
	const char *(*sender_of_log)(struct read_context *context, uint64_t inode, uint32_t user,
				     const char *sender);
	/* May be NULL. Returns the sender that the process with this pid has when it connects from
	 * this host. NULL if `host` is another host, or there is no such sender. */
	const char *(*sender_of_process)(struct read_context *context, struct str host,
					 int64_t pid);
	bool live;      /* streams arrive as they happen: the two times below are kept current */
	int64_t now_ns; /* wall clock */
	int64_t monotonic_shift_ns; /* wall clock minus monotonic clock */

	size_t table_bytes, symbol_bytes;
	struct code_maps *code_maps;

	struct map stack_claims;  /* stack slots in use by live streams */
	struct map process_names; /* the first name given to each process */
	struct map announced;     /* processes whose program and shift this generation has */
	uint32_t announced_generation;
	int64_t announced_shift_ns; /* `monotonic_shift_ns` when those were announced */
	struct map begun_pieces;    /* slices that rotation cut, of which a piece has been read */
	struct map otlp_stored;     /* resources and scopes that this generation has */
	uint32_t otlp_generation;
	struct otlp_attribute_cache *otlp_attribute_cache;
	uint64_t document_count;
	struct buffer args;
	struct counts replayed_counts;
};

void read_context_free(struct read_context *context);

enum origin_clock {
	ORIGIN_CLOCK_AUTO, /* decided by the first time */
	ORIGIN_CLOCK_KEEP,
	ORIGIN_CLOCK_MONOTONIC,
};

struct position {
	uint64_t line, column; /* from 1; 0 if unknown */
};

/* ":12:5", to follow a source's name; as much of it as is known. */
struct position_text {
	char text[48];
} position_text(struct position position);

#define ORIGIN_SCRIPTS_AT_ARRIVAL INT64_MAX

struct origin {
	/* Set by the owner before origin_open(). The strings are borrowed. */
	struct read_context *context;
	const char *source;     /* the name that rules and counts use */
	const char *name_scope; /* equal sender names match only within one scope */
	const char *path;       /* NULL unless the stream is a file on this host */
	int64_t recorded_ns;    /* of a file: newer binaries give no symbols */
	const char *worker;     /* of a v8.log; NULL unless its isolate is a worker's */
	uint64_t first_line;    /* the line at which reading resumes; 0 at the start */
	bool replaying; /* to rebuild a reader's tables: nothing is emitted, counted or reported */
	const char *program; /* may be NULL */
	int64_t default_pid; /* or ID_ABSENT */
	uint32_t user;       /* of a process on this host */
	/* For the source maps of its samples. With a `since_ns` of 0, none is used. */
	struct script_access scripts;
	int64_t started_ns; /* may be 0; replaces that time for the process with `default_pid` */
	enum origin_clock clock;
	struct counts *counts;
	/* Tells the user of a rejection, or gives a hint. `text` never quotes the input. */
	void (*report)(struct origin *origin, struct position position, const char *text);

	uint64_t received, rejected;

	char *sender;
	bool has_times, has_process_name;
	/* May be set after naming a sender: its pid is `own_pid` where the stream says `shown_pid`.
	 */
	bool has_own_pid;
	int64_t shown_pid, own_pid;
	int64_t shift_ns, latest_ns;
	/* `monotonic_shift_ns` as the stream last saw it; 0 unless its times move with that. */
	int64_t host_shift_ns;
	/* Catalog numbers, valid for one generation. */
	uint32_t generation, source_text, sender_text, thread, announced_process, sampled_thread;
	struct identity pid, tid; /* of `thread` */
	struct map stack_slots;
	uint32_t slot_thread; /* the last whose stack slot was asked for */
	uint64_t slot;
	uint32_t pending_losses[REASON_REJECTED_COUNT];
	/* From the start of the chunk, to put back after replaying it. */
	size_t event_buffer_len_before;
	struct counts *real_counts;
};

/* `sender` is any text that is the same exactly for streams of one sender. */
void origin_open(struct origin *origin, const char *sender);
void origin_close(struct origin *origin);
/* Call these before and after each run of a reader, because the catalog may be reset between
 * runs. */
void origin_begin_chunk(struct origin *origin);
void origin_end_chunk(struct origin *origin);

/* Moves all later times by this much, whatever they look like. */
void origin_set_shift(struct origin *origin, int64_t shift_ns);

void origin_name_sender(struct origin *origin, struct str name);
/* The sender says that it writes the log with this inode, so both become one process. */
void origin_claim_log(struct origin *origin, uint64_t inode);
/* Call before naming a process. If a stream starts by giving a known process another name, it
 * becomes a separate sender. */
void origin_see_process_name(struct origin *origin, struct identity pid, struct str name);

/* Counts one received event that will not reach the event buffer. */
void origin_reject(struct origin *origin, enum reason reason, struct position position,
		   const char *cause);
/* Appends an event, with its source filled in. It counts nothing. */
void origin_emit(struct origin *origin, struct event header, struct str args,
		 const struct event_extras *extras);
/* For a document: counts an event as received, appends it, and drains a full event buffer. */
void origin_accept(struct origin *origin, struct event header, struct str args,
		   const struct event_extras *extras);
/* The same for a sample. `amount` is its length in ns, or thousandths of a count or a byte. */
void origin_accept_sample(struct origin *origin, struct event sample, enum sample_unit unit,
			  int64_t amount, struct str stack);
void origin_emit_unit(struct origin *origin, uint32_t thread, enum sample_unit unit);
/* Counts one received event of a kind that the model has no place for. */
void origin_skip(struct origin *origin);
void origin_emit_property(struct origin *origin, uint32_t thread, enum property property,
			  struct str text);

/* Takes from the budget for tables. False if there is not that much left. */
bool origin_reserve(struct origin *origin, size_t bytes);
void origin_release(struct origin *origin, size_t bytes);

/* The slow paths of the inline functions below. */
uint32_t origin_switch_thread(struct origin *origin, uint32_t pid_text, int64_t pid_number,
			      uint32_t tid_text, int64_t tid_number);
uint64_t origin_claim_stack_slot(struct origin *origin);
void origin_choose_clock(struct origin *origin, int64_t ts_ns, int64_t dur_ns);
void origin_announce_process(struct origin *origin);

static inline struct catalog *origin_catalog(const struct origin *origin)
{
	return origin->context->event_buffer->catalog;
}

static inline struct identity identity_of_number(int64_t number)
{
	return (struct identity){ .number = number };
}

ALWAYS_INLINE void origin_count_received(struct origin *origin)
{
	origin->received++;
	origin->counts->received++;
}

/* The `owner` of both identities is ignored. */
ALWAYS_INLINE uint32_t origin_thread(struct origin *origin, struct identity pid,
				     struct identity tid)
{
	if (likely(origin->thread && tid.number == origin->tid.number &&
		   pid.number == origin->pid.number && tid.text == origin->tid.text &&
		   pid.text == origin->pid.text))
		return origin->thread;
	/* In parts: a wide load of what was just stored narrow stalls the CPU. */
	return origin_switch_thread(origin, pid.text, pid.number, tid.text, tid.number);
}

/* Returns a stack slot that no other live stream uses for the last origin_thread(). A stream that
 * reconnects gets the same slot again. */
ALWAYS_INLINE uint64_t origin_stack_slot(struct origin *origin)
{
	if (unlikely(origin->slot_thread != origin->thread)) {
		origin->slot_thread = origin->thread;
		origin->slot = origin_claim_stack_slot(origin);
	}
	return origin->slot;
}

/* Moves a slice's start from the sender's clock to the timeline's. A complete slice is sent when
 * it ends, so its end also tells which clock that is. */
ALWAYS_INLINE int64_t origin_slice_time(struct origin *origin, int64_t ts_ns, int64_t dur_ns)
{
	if (unlikely(!origin->has_times))
		origin_choose_clock(origin, ts_ns, dur_ns);
	origin->latest_ns = ts_ns + origin->shift_ns;
	return origin->latest_ns;
}

/* The same for an event with no length. */
ALWAYS_INLINE int64_t origin_time(struct origin *origin, int64_t ts_ns)
{
	return origin_slice_time(origin, ts_ns, 0);
}

/* Call after emitting for the last origin_thread(): records its program and clock shift once. */
ALWAYS_INLINE void origin_describe_process(struct origin *origin)
{
	if (unlikely(origin->announced_process != origin->tid.owner))
		origin_announce_process(origin);
}
