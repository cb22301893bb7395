/* lib/write/perfetto/sequence.h: a packet sequence for lanes, with its names and its clocks.
 *
 * The shared sequence has whole times. A stepped one has the difference from the time before,
 * which takes a quarter of the room and compresses far better, but it must define its names again.
 */
#pragma once

#include "lib/base/units.h"
#include "lib/protobuf/writer.h"
#include "lib/write/perfetto/packet.h"

struct perfetto_sequence {
	struct perfetto_tracks *tracks;
	struct out_stream *out_stream;
	struct pb_ready id_field;
	uint32_t id;
	uint32_t step_ns; /* 1 or NS_PER_US; 0 if times are whole */
	uint64_t latest_ns;
	/* If it is one thread's own, CPU times are steps too, on a track that is its default. */
	uint32_t thread;
	bool has_cpu_track;
	uint64_t cpu_uuid, latest_cpu_ns;
	struct perfetto_interning interning;
};

/* It starts as the shared sequence. Free its `interning` at the end. */
void perfetto_sequence_init(struct perfetto_sequence *sequence, struct perfetto_tracks *tracks);
/* Makes it a stepped sequence for a new lane. If `thread` is not 0, the lane is that thread's
 * own, and its events name no track. */
void perfetto_sequence_start_steps(struct perfetto_sequence *sequence, uint32_t thread,
				   uint32_t step_ns);
void perfetto_sequence_describe_cpu_track(struct perfetto_sequence *sequence);

ALWAYS_INLINE char *perfetto_put_time(struct perfetto_sequence *sequence, char *at, uint64_t ns)
{
	uint64_t step = ns - sequence->latest_ns;

	if (!sequence->step_ns)
		return pb_long_varint(at, PACKET_TIMESTAMP, ns);
	if (sequence->step_ns == NS_PER_US) {
		step /= NS_PER_US;
		if (unlikely(sequence->latest_ns + step * NS_PER_US != ns))
			return pb_varint(pb_varint(at, PACKET_TIMESTAMP, ns), PACKET_CLOCK_ID,
					 PERFETTO_CLOCK_OF_BOOT);
	}
	sequence->latest_ns = ns;
	return pb_short_varint(at, PACKET_TIMESTAMP, step);
}

/* Perfetto adds up the steps in a double, which is exact only below 2^53. */
ALWAYS_INLINE bool perfetto_can_step_cpu(const struct perfetto_sequence *sequence, int64_t cpu_ns)
{
	return sequence->thread && !((uint64_t)cpu_ns >> 53) &&
	       (sequence->step_ns == 1 || (uint64_t)cpu_ns % NS_PER_US == 0);
}

/* The step may be negative: senders round a slice's CPU start and length separately. */
ALWAYS_INLINE char *perfetto_put_cpu_step(struct perfetto_sequence *sequence, char *at,
					  int64_t cpu_ns)
{
	int64_t step = cpu_ns - (int64_t)sequence->latest_cpu_ns;

	sequence->latest_cpu_ns = (uint64_t)cpu_ns;
	return pb_short_varint(at, EVENT_EXTRA_COUNTER_VALUE,
			       (uint64_t)(sequence->step_ns == 1 ? step : step / NS_PER_US));
}

/* Starts a packet whose message is `field`, with `room` beyond PACKET_BYTES. */
ALWAYS_INLINE char *perfetto_begin_packet(struct perfetto_sequence *sequence, struct packet *packet,
					  unsigned field, size_t room)
{
	char *at = buffer_room(&sequence->out_stream->buffer, PACKET_BYTES + room);

	at = packet->body = pb_begin(at, TRACE_PACKET, packet->length_bytes);
	at = pb_put_ready(at, sequence->id_field);
	return packet->message = pb_begin(at, field, packet->length_bytes);
}

/* The time comes last, next to the CPU time, so that deflate finds the rest in one match. */
ALWAYS_INLINE void perfetto_end_packet(struct perfetto_sequence *sequence,
				       const struct packet *packet, char *at, int64_t ts_ns,
				       bool uses_interning)
{
	struct out_stream *out_stream = sequence->out_stream;

	at = perfetto_put_time(sequence, pb_end(packet->message, at, packet->length_bytes),
			       (uint64_t)ts_ns);
	buffer_commit(
		&out_stream->buffer,
		uses_interning && unlikely(sequence->interning.pending.len)
			? perfetto_put_definitions(out_stream, &sequence->interning, *packet, at)
			: pb_end(packet->body, at, packet->length_bytes));
	perfetto_drain(sequence->tracks, out_stream);
}
