/* lib/write/perfetto/tracks.h: the start and end of a Perfetto file, and the descriptors of its
 * tracks. */
#pragma once

#include "lib/base/out_stream.h"
#include "lib/model/perfetto_numbers.h"
#include "lib/model/track_table.h"

#define PERFETTO_SHARED_SEQUENCE 1

struct perfetto_tracks {
	struct out_stream *out_stream;
	const struct track_table *track_table;
	uint64_t last_uuid;
	uint32_t sequence_count, span_sequence;
	struct buffer name;
	uint64_t digest[2]; /* of all that has left the output stream's buffer */
};

enum perfetto_track_kind {
	TRACK_OF_SLICES,
	TRACK_OF_SPANS, /* described in their sequence, where a reader need not remember it */
	TRACK_OF_CPU_TIME
};

/* Writes the start of the file, and describes each process and thread that is present. */
void perfetto_tracks_begin(struct perfetto_tracks *tracks, struct out_stream *out_stream,
			   const struct track_table *track_table);
/* Describes a further track and returns its uuid. `parent_uuid` is 0 for one of the whole trace. */
uint64_t perfetto_add_track(struct perfetto_tracks *tracks, enum perfetto_track_kind kind,
			    uint64_t parent_uuid, struct str name);
/* The same for a counter, given its first value. */
uint64_t perfetto_add_counter_track(struct perfetto_tracks *tracks, uint64_t parent_uuid,
				    const struct event *counter);
/* Starts a sequence for heap profiles, and defines their clock. Returns its id. */
uint32_t perfetto_add_heap_sequence(struct perfetto_tracks *tracks);
/* Starts a sequence in which each time is the step from the one before, and returns its id. If
 * `thread` is not 0, events are on its track by default, and their CPU times on `cpu_uuid`. */
uint32_t perfetto_add_stepped_sequence(struct perfetto_tracks *tracks, uint32_t thread,
				       uint64_t cpu_uuid, uint64_t step_ns);
/* The sequence's next step is from 0 again. */
void perfetto_reset_stepped_clock(struct perfetto_tracks *tracks, uint32_t sequence,
				  uint64_t step_ns);
void perfetto_describe_stepped_cpu_track(struct perfetto_tracks *tracks, uint32_t sequence,
					 uint32_t thread, uint64_t uuid, uint64_t step_ns);
/* Starts the sequence that holds all spans and their instants, and returns its id. */
uint32_t perfetto_add_span_sequence(struct perfetto_tracks *tracks);
/* Writes the end of the file, and frees `tracks`. */
void perfetto_tracks_end(struct perfetto_tracks *tracks);
void perfetto_flush(struct perfetto_tracks *tracks);

/* Takes the place of out_stream_flush_if_full(), so that the digest covers the whole file. */
ALWAYS_INLINE void perfetto_drain(struct perfetto_tracks *tracks,
				  const struct out_stream *out_stream)
{
	if (unlikely(out_stream->buffer.len >= OUT_STREAM_FLUSH_BYTES))
		perfetto_flush(tracks);
}

static inline uint64_t perfetto_thread_uuid(uint32_t thread)
{
	return thread;
}

static inline uint64_t perfetto_process_uuid(const struct track_table *track_table,
					     uint32_t process)
{
	return (uint64_t)track_table->thread_count + process;
}

/* Perfetto drops what lies before 0, so an axis that starts there is moved. */
static inline int64_t perfetto_shift_ns(const struct process_info *process)
{
	return MAX(-process->axis_start_ns, 0);
}
