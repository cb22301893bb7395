/* lib/read/perfetto/trace.h: what the parts of the Perfetto reader share.
 *
 * A file from another writer is read twice. The first pass collects what may be defined after its
 * use: tracks, symbols and thread names. It also finds the tracks that are out of time order. */
#pragma once

#include "lib/base/keyed_spill.h"
#include "lib/model/perfetto_numbers.h"
#include "lib/read/document.h"
#include "lib/read/perfetto/fast_packet.h"
#include "lib/read/perfetto/schema.h"

enum interned_table {
	INTERNED_CATEGORY,
	INTERNED_NAME,
	INTERNED_ARG_KEY,
	INTERNED_ARG_TEXT,
	INTERNED_FUNCTION,
	INTERNED_PATH,
	INTERNED_SOURCE_PATH,
	INTERNED_LOG_BODY,
	INTERNED_HISTOGRAM,
	INTERNED_TYPE_NAME,
	INTERNED_CORRELATION,
	INTERNED_MAPPING,  /* this and those above map to a text */
	INTERNED_BUILD_ID, /* a hash */
	INTERNED_MAPPING_BUILD_ID,
	INTERNED_FRAME,    /* see frames.c */
	INTERNED_LOCATION, /* a frame */
	INTERNED_STACK,    /* an offset in `stacks`, plus 1 */
	INTERNED_TASK,     /* this and the next: see samples.c */
	INTERNED_TIMEBASE,
	INTERNED_TABLE_COUNT
};

struct perfetto_clock {
	int64_t shift_ns, unit_ns, latest_ns;
	bool is_incremental;
};

/* The incremental state of one writer's packets. */
struct sequence {
	struct map interned[INTERNED_TABLE_COUNT];
	struct buffer stacks; /* each a length and that many bytes */
	uint64_t track_uuid;
	/* The default tracks for an event's extra counter values. */
	struct buffer counter_uuids, double_counter_uuids;
	uint64_t timebase;
	/* Older writers describe the sequence's thread, and give times as deltas from that
	 * descriptor. */
	uint64_t thread_uuid;
	int64_t delta_base_us, delta_base_cpu_us;
	uint64_t clear_count;
	uint32_t clock_id;
	struct map clock_of_id;
};

struct track {
	enum {
		TRACK_OF_THREAD,
		TRACK_OF_PROCESS,
		TRACK_OF_IDS,
		TRACK_OF_TRACE,
		TRACK_OF_LOSSES,
		TRACK_OF_VALUES,
		TRACK_OF_CPU
	} kind;
	uint32_t thread, name, category;
	struct identity pid, tid;
	uint64_t parent_uuid;
	bool has_own_thread; /* not a thread, but shown as one */
	bool needs_name;     /* see perfetto_name_track() */
	bool is_incremental;
	double unit, latest;
	uint64_t clear_count; /* the sequence's count when `latest` was set */
	struct buffer open;   /* each an event, and then its size */
	size_t depth;
	int64_t leaf_begin_ns; /* of the latest begin, until an end follows */
	uint64_t tree_id;      /* of the outermost open slice, on a track of ids */

	/* Set by the first pass. */
	bool has_flows, has_stray_end, last_was_end, is_out_of_order;
	size_t event_count, first_pass_depth, last_sequence;
	int64_t last_endpoint_ns;
};

struct perfetto_trace {
	struct origin *origin;
	bool is_ours, is_first_pass;
	struct map sequence_of_id, track_of_uuid, thread_of_ids, name_of_pid, pieces_of_key;
	struct map resource_thread_of_pid; /* see resource_process.h */
	struct map name_of_tid, pid_of_tid, named_threads, uses_of_name;
	struct map symbol_of_address, bytes_end_of_thread;
	struct map unit_of_thread; /* only of threads whose samples measure counts or bytes */
	struct buffer inlined_frames;
	struct keyed_spill held; /* by track: events waiting to be sorted */
	struct schema schema;
	void *chrome;        /* the reader state for legacy events; NULL until the first one */
	struct map left_out; /* counts, by kind */
	struct span_reader *spans; /* NULL until their sequence starts */
	struct sequence *sequences;
	struct track *tracks;
	struct perfetto_clock *clocks;
	size_t sequence_count, sequence_capacity, track_count, track_capacity, clock_count,
		clock_capacity;
	struct perfetto_clock shared_clocks[PERFETTO_FIRST_SEQUENCE_CLOCK];
	uint32_t primary_clock;
	uint64_t tree_count;
	struct buffer late_ends; /* of cut slices, in the format of a track's `open` */
	struct buffer text, json, args, frames, stack;

	/* State of the packet being read. Unpacked messages are valid until the next packet. */
	struct fast_packet fast;
	ProtobufCAllocator allocator;
	struct buffer arena, overflow;
	struct sequence *sequence;
	int64_t ts_ns;
};

/* The contents of the "traced" arg, in our own files. */
struct piece {
	bool continues, continued;
	int64_t began_ns;
	uint64_t id; /* of an async slice */
};

static inline struct str str_of_bytes(ProtobufCBinaryData bytes)
{
	return bytes.data ? (struct str){ (const char *)bytes.data, bytes.len } : STR("");
}

static inline uint32_t perfetto_interned(const struct perfetto_trace *trace,
					 enum interned_table table, uint64_t iid)
{
	return (uint32_t)map_get(&trace->sequence->interned[table], iid);
}

static inline struct str perfetto_text(const struct perfetto_trace *trace, uint32_t text)
{
	return catalog_text(origin_catalog(trace->origin), text);
}

static inline bool track_is_thread(const struct track *track)
{
	return track->kind == TRACK_OF_THREAD || track->has_own_thread;
}

/* sequences.c */
uint32_t perfetto_add_text(struct perfetto_trace *trace, struct str bytes);
/* A value of 0 removes the id. */
void perfetto_set_interned(struct perfetto_trace *trace, enum interned_table table, uint64_t iid,
			   uint64_t value);
void perfetto_intern(struct perfetto_trace *trace, const Pf__InternedData *data);
void perfetto_enter_sequence(struct perfetto_trace *trace, uint32_t id);
/* Updates the sequence's state from the packet, and sets `ts_ns`. False if the time is out of
 * range. */
bool perfetto_enter_packet(struct perfetto_trace *trace, const Pf__Packet *packet);
/* Adds a delta to the sequence's time, and sets `ts_ns` to the result. False if out of range. */
bool perfetto_add_time_delta(struct perfetto_trace *trace, int64_t step_us);
/* Leaves the trace ready to be read from its start. */
void perfetto_free_sequences(struct perfetto_trace *trace);

/* frames.c */
void perfetto_read_symbols(struct perfetto_trace *trace, const Pf__ModuleSymbols *module);
void perfetto_intern_stacks(struct perfetto_trace *trace, const Pf__InternedData *data);
/* Returns the inline stack, or else the interned one; empty if there is neither. The result is
 * valid until the next call or packet. */
struct str perfetto_stack(struct perfetto_trace *trace, const Pf__InlineCallstack *inline_stack,
			  uint64_t iid, bool with_lines);

/* threads.c */
uint32_t perfetto_thread(struct perfetto_trace *trace, struct identity pid, struct identity tid);
/* Makes the pid stand for the process of an OTLP resource, which has one thread for all tids, or
 * for a process of another host. */
void perfetto_add_resource_process(struct perfetto_trace *trace, int32_t pid,
				   const Pf__ResourceProcess *resource);
/* Also gives the thread its kernel name, if known. `pid` is 0 if the caller does not know it. */
uint32_t perfetto_system_thread(struct perfetto_trace *trace, int64_t pid, int64_t tid);
void perfetto_set_property(struct perfetto_trace *trace, uint32_t thread, enum property property,
			   uint32_t text, int64_t number);
void perfetto_note_thread_name(struct perfetto_trace *trace, int64_t tid, struct str name);
void perfetto_read_process_tree(struct perfetto_trace *trace, const Pf__ProcessTree *tree);
void perfetto_free_threads(struct perfetto_trace *trace);

/* tracks.c. Adding a track may invalidate pointers to the others. */
void perfetto_describe_track(struct perfetto_trace *trace, const Pf__TrackDescriptor *descriptor);
/* For the packets that older writers have in place of track descriptors. */
void perfetto_describe_sequence(struct perfetto_trace *trace, const Pf__Packet *packet);
struct track *perfetto_find_track(const struct perfetto_trace *trace, uint64_t uuid);
struct track *perfetto_track(struct perfetto_trace *trace, uint64_t uuid);
struct track *perfetto_track_of_event(struct perfetto_trace *trace, const Pf__TrackEvent *event);

/* track_names.c */
/* Call after the first pass. Assigns each track its process and thread. */
void perfetto_place_tracks(struct perfetto_trace *trace);
/* Call at the first event of a track that `needs_name`. An unnamed track takes `event_name`. */
void perfetto_name_track(struct perfetto_trace *trace, struct track *track, uint32_t event_name);

/* events.c */
void perfetto_prescan_event(struct perfetto_trace *trace, const Pf__TrackEvent *event);
/* The id under which a flow of this file is kept apart from those of others. */
uint64_t perfetto_flow_id(const struct perfetto_trace *trace, uint64_t id);
void perfetto_read_event(struct perfetto_trace *trace, const Pf__TrackEvent *event);

/* slices.c. `header` is a begin, an end or an instant, whose args are in `args`; `cpu_ns` is
 * negative if unknown. */
void perfetto_prescan_endpoint(struct perfetto_trace *trace, struct track *track, bool is_end);
bool perfetto_is_too_long_to_sort(const struct track *track);
void perfetto_put_on_track(struct perfetto_trace *trace, struct track *track, struct event header,
			   struct piece piece, int64_t cpu_ns);
/* Returns the slice that `end` would close now, to use as the owner of its flows. */
struct event perfetto_ending_slice(const struct track *track, struct event end);
/* For a whole piece of a span, from `ts_ns` to `end_ns`, which is negative if it has no end. */
void perfetto_put_span_piece(struct perfetto_trace *trace, struct event header, struct piece piece,
			     struct str fields, int64_t end_ns);
/* Emits the events that are still buffered or open, and frees the tracks. */
void perfetto_end_tracks(struct perfetto_trace *trace);

/* spans.c */
void perfetto_begin_spans(struct perfetto_trace *trace, uint32_t sequence_id);
bool perfetto_is_span_packet(const struct perfetto_trace *trace, struct str packet);
/* Returns NULL, or what is wrong with the packet. */
const char *perfetto_read_span_packet(struct perfetto_trace *trace, struct str packet);
/* Call before any other packet. A span whose end does not follow its begin is unfinished. */
void perfetto_interrupt_spans(struct perfetto_trace *trace);
void perfetto_end_spans(struct perfetto_trace *trace);

/* span_args.c: appends one annotation of a span's track event to `args`. `sibling_flags` starts as
 * REDACTOR_SIBLINGS_UNREAD for each event. False if it is not valid. */
bool perfetto_read_span_arg(struct perfetto_trace *trace, struct str annotation, struct str event,
			    unsigned *sibling_flags);

/* counters.c */
void perfetto_read_value(struct perfetto_trace *trace, struct track *track, double reading);
/* Emits an event's extra counter values, except its CPU time, which is returned; negative if it has
 * none. */
int64_t perfetto_read_extra_values(struct perfetto_trace *trace, const Pf__TrackEvent *event);

/* legacy.c: an event of a phase that only Chrome's JSON has. Its args are in `json`. */
void perfetto_read_legacy(struct perfetto_trace *trace, const struct track *track,
			  const Pf__LegacyEvent *legacy, struct event header);
void perfetto_end_legacy(struct perfetto_trace *trace);

/* samples.c */
uint64_t perfetto_timebase(const Pf__Timebase *timebase);
void perfetto_intern_sample_parts(struct perfetto_trace *trace, const Pf__InternedData *data);
void perfetto_read_perf_sample(struct perfetto_trace *trace, const Pf__PerfSample *packet);
void perfetto_read_heap_sample(struct perfetto_trace *trace, const Pf__HeapSample *packet);
void perfetto_read_stack_sample(struct perfetto_trace *trace, const Pf__StackSample *packet);
void perfetto_read_sample_run(struct perfetto_trace *trace, const Pf__SampleRun *run);

/* ftrace.c: for both passes. */
void perfetto_read_ftrace(struct perfetto_trace *trace, const Pf__FtraceBundle *bundle);

/* left_out.c. A kind is the number of a packet's field, or one of these. */
enum {
	LEFT_OUT_OTHER,
	LEFT_OUT_FTRACE,
	LEFT_OUT_TRACK_EVENT = 11,
	LEFT_OUT_SAMPLE = 66
};
void perfetto_leave_out(struct perfetto_trace *trace, unsigned kind, size_t count);
void perfetto_leave_out_packet(struct perfetto_trace *trace, const Pf__Packet *packet);
/* Tells the user what was left out. */
void perfetto_end_left_out(struct perfetto_trace *trace);

/* annotations.c: writes the args to `json` as an object; `json` is empty if there are none. */
struct piece perfetto_format_args(struct perfetto_trace *trace, const Pf__TrackEvent *event);
/* Reads the annotation named "traced" of one of our own files. */
struct piece perfetto_read_piece(struct perfetto_trace *trace, struct str annotation);
/* Appends an object whose one member is the annotation. */
void perfetto_format_annotation(struct perfetto_trace *trace, struct str bytes, unsigned depth);
/* Starts a member of the object in `json`. */
void perfetto_format_key(struct perfetto_trace *trace, struct str key);

/* typed_args.c: both append to `json`. The first appends an event's unknown fields as members. The
 * second appends any message as a value. */
void perfetto_format_typed_args(struct perfetto_trace *trace, const Pf__TrackEvent *event);
void perfetto_format_message(struct perfetto_trace *trace, uint64_t type, struct str bytes,
			     unsigned depth);

#define NESTED_TOO_DEEP "\"(nested too deep)\""
