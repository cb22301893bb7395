/* Reads a Perfetto file: a sequence of packets. Track events, stack samples and atrace markers are
 * supported. */
#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#include "lib/base/alloc.h"
#include "lib/protobuf/reader.h"
#include "lib/read/perfetto/trace.h"
#include "lib/read/reader.h"

#define PACKET_TAG 0x0a
#define OUR_START_BYTES (PERFETTO_MARKER_COUNT * OUR_MARKER_BYTES)
#define OUR_MARKER_BYTES ((size_t)21)
#define ARENA_BYTES MiB
#define MAX_INFLATED_BYTES (64 * MiB)
#define ZLIB_OR_GZIP 32
#define SNIFF_PACKETS 4

static void read_packets(struct perfetto_trace *trace, struct document *document,
			 struct str packets, const char *outer);

/* An arena: unpacking makes many small allocations, which are all freed with the packet. */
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

/* PACKET_TAG is also a newline, which a text file may start with, so the packets must unpack
 * too. */
static bool recognises_file(struct str head)
{
	struct wire wire = wire_of(head);
	unsigned count = 0;

	for (; count < SNIFF_PACKETS && wire.at < wire.end; count++) {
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

/* Errors are reported only in the second pass. */
static void reject(const struct perfetto_trace *trace, struct document *document,
		   enum reason reason, const char *at, const char *cause)
{
	if (!trace->is_first_pass)
		document_reject_at(document, reason, at, cause);
}

/* `out` has room for MAX_INFLATED_BYTES. Accepts both zlib and gzip. */
static bool inflate_whole(ProtobufCBinaryData bytes, char *out, size_t *len)
{
	z_stream stream = { .next_in = bytes.data,
			    .avail_in = (uInt)MIN(bytes.len, UINT_MAX),
			    .next_out = (Bytef *)out,
			    .avail_out = MAX_INFLATED_BYTES };
	bool is_whole = inflateInit2(&stream, MAX_WBITS + ZLIB_OR_GZIP) == Z_OK &&
			inflate(&stream, Z_FINISH) == Z_STREAM_END;

	*len = stream.total_out;
	inflateEnd(&stream);
	return is_whole;
}

static bool decompress(const Pf__Packet *packet, char *packets, size_t *len)
{
	if (!packet->has_zstd_compressed_packets)
		return inflate_whole(packet->compressed_packets, packets, len);
	*len = ZSTD_decompress(packets, MAX_INFLATED_BYTES, packet->zstd_compressed_packets.data,
			       packet->zstd_compressed_packets.len);
	return !ZSTD_isError(*len);
}

/* Without these descriptors, typed args are named by their field numbers. */
static void read_extensions(struct perfetto_trace *trace, const Pf__ExtensionDescriptor *extensions)
{
	schema_add_files(&trace->schema, str_of_bytes(extensions->files));
	if (!extensions->has_gzipped_files)
		return;

	char *files = must_map(MAX_INFLATED_BYTES);
	size_t len;

	if (inflate_whole(extensions->gzipped_files, files, &len))
		schema_add_files(&trace->schema, (struct str){ files, len });
	unmap(files, MAX_INFLATED_BYTES);
}

static void read_compressed(struct perfetto_trace *trace, struct document *document,
			    const Pf__Packet *packet, const char *at)
{
	char *packets = must_map(MAX_INFLATED_BYTES);
	size_t len;

	if (decompress(packet, packets, &len))
		read_packets(trace, document, (struct str){ packets, len }, at);
	else
		reject(trace, document, REASON_BAD_FIELD, at,
		       "compressed packets are damaged, or unpack to more than 64 MiB");
	unmap(packets, MAX_INFLATED_BYTES);
}

/* Reads a message that the packet holds as bytes. False if it is not valid protobuf. */
static bool read_tables_or_ftrace(struct perfetto_trace *trace, const Pf__Packet *packet)
{
	ProtobufCAllocator *arena = &trace->allocator;

	if (packet->has_ftrace_bundle) {
		const Pf__FtraceBundle *bundle = pf__ftrace_bundle__unpack(
			arena, packet->ftrace_bundle.len, packet->ftrace_bundle.data);

		if (bundle)
			perfetto_read_ftrace(trace, bundle);
		return bundle;
	}
	if (packet->has_process_tree) {
		const Pf__ProcessTree *tree = pf__process_tree__unpack(
			arena, packet->process_tree.len, packet->process_tree.data);

		if (tree && trace->is_first_pass)
			perfetto_read_process_tree(trace, tree);
		return tree;
	}

	const Pf__ModuleSymbols *module = pf__module_symbols__unpack(
		arena, packet->module_symbols.len, packet->module_symbols.data);

	/* A symbolizer appends these, even to our own files, whose frames do not need them. */
	if (module && trace->is_first_pass)
		perfetto_read_symbols(trace, module);
	return module;
}

/* False if it is not valid protobuf. */
static bool read_content(struct perfetto_trace *trace, const Pf__Packet *packet)
{
	if (likely(packet->track_event))
		(trace->is_first_pass ? perfetto_prescan_event
				      : perfetto_read_event)(trace, packet->track_event);
	else if (packet->track_descriptor)
		perfetto_describe_track(trace, packet->track_descriptor);
	else if (packet->thread_descriptor || packet->process_descriptor)
		perfetto_describe_sequence(trace, packet);
	else if (packet->has_ftrace_bundle || packet->has_process_tree ||
		 packet->has_module_symbols)
		return read_tables_or_ftrace(trace, packet);
	else if (packet->extension_descriptor && trace->is_first_pass)
		read_extensions(trace, packet->extension_descriptor);
	else if (trace->is_first_pass)
		return true;
	else if (packet->has_span_parts && trace->is_ours)
		perfetto_begin_spans(trace, packet->sequence_id);
	else if (packet->perf_sample)
		perfetto_read_perf_sample(trace, packet->perf_sample);
	else if (packet->heap_sample && trace->is_ours)
		perfetto_read_heap_sample(trace, packet->heap_sample);
	else if (packet->stack_sample)
		perfetto_read_stack_sample(trace, packet->stack_sample);
	else if (packet->sample_run)
		perfetto_read_sample_run(trace, packet->sample_run);
	else
		perfetto_leave_out_packet(trace, packet);
	return true;
}

static void read_packet(struct perfetto_trace *trace, struct document *document, struct str bytes,
			const char *at, bool may_be_compressed)
{
	if (trace->spans && perfetto_is_span_packet(trace, bytes)) {
		const char *problem = perfetto_read_span_packet(trace, bytes);

		if (unlikely(problem))
			reject(trace, document, REASON_BAD_FIELD, at, problem);
		release_all(trace);
		return;
	}
	if (trace->spans)
		perfetto_interrupt_spans(trace);

	const Pf__Packet *packet = fast_packet_unpack(&trace->fast, bytes);

	if (!packet)
		packet = pf__packet__unpack(&trace->allocator, bytes.len,
					    (const uint8_t *)bytes.data);
	if (packet && (packet->has_compressed_packets || packet->has_zstd_compressed_packets) &&
	    may_be_compressed)
		read_compressed(trace, document, packet, at);
	else if (packet && !perfetto_enter_packet(trace, packet))
		reject(trace, document, REASON_BAD_FIELD, at,
		       "a packet's time is after the year 2079");
	else if (!packet || !read_content(trace, packet))
		reject(trace, document, REASON_BAD_FIELD, at, "a packet is not valid protobuf");
	release_all(trace);
}

/* For decompressed packets, `outer` is their position in the file. Otherwise it is NULL. */
static void read_packets(struct perfetto_trace *trace, struct document *document,
			 struct str packets, const char *outer)
{
	for (struct wire wire = wire_of(packets); wire.at < wire.end;) {
		const char *at = outer ? outer : wire.at;

		if (*wire.at++ != PACKET_TAG) {
			reject(trace, document, REASON_BAD_FIELD, at,
			       "no packet starts here, so the rest cannot be read");
			return;
		}

		struct str bytes = wire_bytes(&wire, wire_varint(&wire));

		if (wire.failed)
			reject(trace, document, REASON_CUT_SHORT, at,
			       "the file ends inside a packet");
		else
			read_packet(trace, document, bytes, at, !outer);
		document_progress(document, at);
	}
}

static void run_first_pass(struct perfetto_trace *trace, struct document *document)
{
	schema_add_built_ins(&trace->schema);
	trace->is_first_pass = true;
	read_packets(trace, document, document->text, NULL);
	trace->is_first_pass = false;
	perfetto_free_sequences(trace);
	perfetto_place_tracks(trace);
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
	fast_packet_init(&trace->fast);
	trace->held.spill.scratch_dir = trace->origin->context->scratch_dir;
	if (!trace->is_ours)
		run_first_pass(trace, document);
	read_packets(trace, document, text, NULL);
	perfetto_end_spans(trace);
	perfetto_end_legacy(trace);
	perfetto_end_tracks(trace);
	perfetto_end_left_out(trace);
	perfetto_free_threads(trace);
	perfetto_free_sequences(trace);
	buffer_free(&trace->arena);
	buffer_free(&trace->overflow);
	buffer_free(&trace->text);
	buffer_free(&trace->json);
	buffer_free(&trace->args);
	buffer_free(&trace->frames);
	buffer_free(&trace->stack);
	buffer_free(&trace->inlined_frames);
	schema_free(&trace->schema);
	map_free(&trace->symbol_of_address);
	free(trace);
}

const struct reader perfetto_reader = {
	.name = "perfetto",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
