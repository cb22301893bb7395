/* A Perfetto file: a run of packets, of which track events and stack samples are read. */
#include <zlib.h>

#include "lib/base/alloc.h"
#include "lib/read/perfetto/trace.h"
#include "lib/read/reader.h"
#include "lib/read/wire.h"

#define PACKET_TAG 0x0a
#define OUR_START_BYTES (PERFETTO_MARKER_COUNT * OUR_MARKER_BYTES)
#define OUR_MARKER_BYTES ((size_t)21)
#define ARENA_BYTES MiB
#define MAX_INFLATED_BYTES (64 * MiB)
#define JUDGED_PACKETS 4

static void read_packets(struct perfetto_trace *trace, struct document *document,
			 struct str packets, const char *outer);

/* Unpacking makes many small things that all end with the packet. */
static void *allocate(void *context, size_t bytes)
{
	struct perfetto_trace *trace = context;
	struct buffer *arena = &trace->arena;

	bytes = (bytes + 7) & ~(size_t)7;
	if (likely(arena->len + bytes <= ARENA_BYTES)) {
		arena->len += bytes;
		return arena->data + arena->len - bytes;
	}

	void *memory = must_alloc(bytes);

	buffer_append(&trace->overflow, &memory, sizeof(memory));
	return memory;
}

static void release_nothing(void *context, void *memory)
{
	(void)context;
	(void)memory;
}

static void release_all(struct perfetto_trace *trace)
{
	for (size_t i = 0; i < trace->overflow.len / sizeof(void *); i++)
		free(((void **)trace->overflow.data)[i]);
	trace->arena.len = trace->overflow.len = 0;
}

static bool has_control_bytes(struct str bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
		if ((unsigned char)bytes.data[i] < '\t')
			return true;
	return false;
}

/* A text may start with a line break too, so the packets must also unpack. */
static bool recognises_file(struct str head)
{
	struct wire wire = wire_of(head);
	unsigned count = 0;

	for (; count < JUDGED_PACKETS && wire.at < wire.end; count++) {
		if (*wire.at++ != PACKET_TAG)
			return false;

		struct str bytes = wire_bytes(&wire, wire_varint(&wire));
		Pf__Packet *packet = wire.failed ? NULL
						 : pf__packet__unpack(NULL, bytes.len,
								      (const uint8_t *)bytes.data);

		if (!packet)
			return wire.failed && (count || has_control_bytes(head));
		pf__packet__free_unpacked(packet, NULL);
	}
	return count;
}

static void read_compressed(struct perfetto_trace *trace, struct document *document,
			    ProtobufCBinaryData bytes, const char *at)
{
	uLongf len = MAX_INFLATED_BYTES;
	char *packets = must_map(MAX_INFLATED_BYTES);

	if (uncompress((Bytef *)packets, &len, bytes.data, bytes.len) == Z_OK)
		read_packets(trace, document, (struct str){ packets, len }, at);
	else
		document_reject_at(document, REASON_BAD_FIELD, at,
				   "compressed packets are damaged, or unpack to more than 64 MiB");
	unmap(packets, MAX_INFLATED_BYTES);
}

static void read_packet(struct perfetto_trace *trace, struct document *document, struct str bytes,
			const char *at, bool may_be_compressed)
{
	const Pf__Packet *packet = usual_packet_unpack(&trace->usual, bytes);

	if (!packet)
		packet = pf__packet__unpack(&trace->allocator, bytes.len,
					    (const uint8_t *)bytes.data);
	if (!packet)
		document_reject_at(document, REASON_BAD_FIELD, at,
				   "a packet is not valid protobuf");
	else if (packet->has_compressed_packets && may_be_compressed)
		read_compressed(trace, document, packet->compressed_packets, at);
	else if (!perfetto_enter_packet(trace, packet))
		document_reject_at(document, REASON_BAD_FIELD, at,
				   "a packet's time is after the year 2079");
	else if (packet->track_event)
		perfetto_read_event(trace, packet->track_event);
	else if (packet->track_descriptor)
		perfetto_describe_track(trace, packet->track_descriptor);
	else if (packet->perf_sample)
		perfetto_read_sample(trace, packet->perf_sample);
	else if (!packet->has_synchronization_marker && !packet->has_sequence_flags &&
		 !packet->clock_snapshot && !packet->interned_data && !packet->defaults)
		origin_skip(trace->origin);
	release_all(trace);
}

/* `outer` is where they lie in the file if they were compressed, else NULL. */
static void read_packets(struct perfetto_trace *trace, struct document *document,
			 struct str packets, const char *outer)
{
	for (struct wire wire = wire_of(packets); wire.at < wire.end;) {
		const char *at = outer ? outer : wire.at;

		if (*wire.at++ != PACKET_TAG) {
			document_reject_at(document, REASON_BAD_FIELD, at,
					   "no packet starts here, so the rest cannot be read");
			return;
		}

		struct str bytes = wire_bytes(&wire, wire_varint(&wire));

		if (wire.failed)
			document_reject_at(document, REASON_CUT_SHORT, at,
					   "the file ends inside a packet");
		else
			read_packet(trace, document, bytes, at, !outer);
		document_progress(document, at);
	}
}

static void read_document(struct document *document)
{
	struct perfetto_trace *trace = must_alloc(sizeof(*trace));
	struct str text = document->text;

	trace->origin = document->origin;
	trace->allocator = (ProtobufCAllocator){ allocate, release_nothing, trace };
	trace->is_ours = text.len > OUR_START_BYTES &&
			 str_starts_with(text, "\x0a\x13\xa2\x02\x10") &&
			 !memcmp(text.data, text.data + OUR_MARKER_BYTES,
				 OUR_START_BYTES - OUR_MARKER_BYTES);
	buffer_room(&trace->arena, ARENA_BYTES);
	usual_packet_init(&trace->usual);
	read_packets(trace, document, text, NULL);
	perfetto_end_tracks(trace);
	perfetto_free_sequences(trace);
	buffer_free(&trace->arena);
	buffer_free(&trace->overflow);
	buffer_free(&trace->text);
	buffer_free(&trace->json);
	buffer_free(&trace->args);
	free(trace);
}

const struct reader perfetto_reader = {
	.name = "perfetto",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
