/* lib/read/perfetto/trace.h: what the parts of the Perfetto reader share. */
#pragma once

#include "lib/model/perfetto_numbers.h"
#include "lib/read/document.h"
#include "lib/read/perfetto/usual_packet.h"

enum interned_table {
	INTERNED_CATEGORY,
	INTERNED_NAME,
	INTERNED_ARG_KEY,
	INTERNED_ARG_TEXT,
	INTERNED_FUNCTION,
	INTERNED_PATH,
	INTERNED_MAPPING, /* this and those before give a text */
	INTERNED_FRAME,
	INTERNED_STACK, /* a place in `stacks` */
	INTERNED_TABLE_COUNT
};

struct perfetto_clock {
	int64_t shift_ns, unit_ns, latest_ns;
	bool is_incremental;
};

/* What one writer's packets may leave unsaid. */
struct sequence {
	struct map interned[INTERNED_TABLE_COUNT];
	struct buffer stacks; /* each a length and that many bytes */
	uint64_t track_uuid;
	struct buffer
		counter_uuids; /* the tracks of an event's extra values, unless it names them */
	uint64_t clearings;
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
	uint32_t thread, name;
	struct identity pid;
	bool is_incremental;
	double unit, latest;
	uint64_t clearings; /* of the sequence, when it gave `latest` */
	struct buffer open; /* each an event, and then its size */
	size_t depth;
	int64_t leaf_begin_ns; /* of the latest begin, until an end follows */
	uint64_t tree_id;      /* of the outermost open slice, on a track of ids */
};

struct perfetto_trace {
	struct origin *origin;
	bool is_ours;
	struct map sequence_of_id, track_of_uuid, thread_of_ids, name_of_pid, pieces_of_key;
	struct sequence *sequences;
	struct track *tracks;
	struct perfetto_clock *clocks;
	size_t sequence_count, sequence_capacity, track_count, track_capacity, clock_count,
		clock_capacity;
	struct perfetto_clock shared_clocks[PERFETTO_FIRST_SEQUENCE_CLOCK];
	uint32_t primary_clock;
	uint64_t tree_count;
	struct buffer late_ends; /* of cut slices, laid out as a track's `open` */
	struct buffer text, json, args;

	/* Of the packet being read. Whatever is unpacked lasts as long. */
	struct usual_packet usual;
	ProtobufCAllocator allocator;
	struct buffer arena, overflow;
	struct sequence *sequence;
	int64_t ts_ns;
};

/* What the args of an event say of it, if it is ours. */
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

/* sequences.c */
uint32_t perfetto_add_text(struct perfetto_trace *trace, ProtobufCBinaryData bytes);
/* Takes in all that the packet says of its sequence, and sets `ts_ns`. False if that is out of
 * range. */
bool perfetto_enter_packet(struct perfetto_trace *trace, const Pf__Packet *packet);
void perfetto_free_sequences(struct perfetto_trace *trace);

/* tracks.c */
void perfetto_describe_track(struct perfetto_trace *trace, const Pf__TrackDescriptor *descriptor);
struct track *perfetto_track(struct perfetto_trace *trace, uint64_t uuid);
uint32_t perfetto_thread(struct perfetto_trace *trace, struct identity pid, struct identity tid);

/* events.c */
void perfetto_read_event(struct perfetto_trace *trace, const Pf__TrackEvent *event);
void perfetto_read_sample(struct perfetto_trace *trace, const Pf__PerfSample *sample);
/* Emits what is still open, and frees the tracks. */
void perfetto_end_tracks(struct perfetto_trace *trace);

/* annotations.c: leaves the args in `args`. */
struct piece perfetto_read_annotations(struct perfetto_trace *trace, const Pf__TrackEvent *event);
