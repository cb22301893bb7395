/* A dump gives the bytes that each stack has allocated and freed since the first. So a live profile
 * is written as its change from the one before. Perfetto keeps those totals by sequence, and each
 * lane has its own. */
#include "lib/write/perfetto/heap.h"

#include "lib/base/alloc.h"
#include "lib/model/heap_profile.h"
#include "lib/protobuf/writer.h"
#include "lib/write/perfetto/packet.h"

/* Perfetto is shown further stacks as the last of these. Our own packets keep them all. */
#define MAX_STACKS 65536
#define STACKS_PER_PACKET 1024

enum {
	PACKET_PROFILE = 37,
	PROFILE_DUMP = 5,
	PROFILE_CONTINUED = 6,
	PROFILE_INDEX = 7,
	DUMP_PID = 1,
	DUMP_STACK = 2,
	DUMP_TIMESTAMP = 9,
	DUMP_HEAP_NAME = 11,
	STACK_IID = 1,
	STACK_ALLOCATED = 2,
	STACK_FREED = 3,
};

/* HeapSample, in proto/perfetto.proto. */
enum {
	PACKET_HEAP_SAMPLE = 998,
	SAMPLE_PID = 1,
	SAMPLE_TID,
	SAMPLE_CALLSTACK,
	SAMPLE_BYTES,
	SAMPLE_KIND,
};

struct perfetto_heap {
	struct perfetto_tracks *tracks;
	struct perfetto_interning interning;
	const struct process_info *process;
	struct heap_thread thread;
	uint32_t name, sequence;
	uint64_t ts_ns, packet_count;
	struct stack_bytes {
		uint64_t allocated, freed, in_profile;
	} * stacks; /* by iid, less one */
	size_t count, capacity;
};

struct perfetto_heap *perfetto_heap_begin(struct perfetto_tracks *tracks, uint32_t thread)
{
	const struct catalog *catalog = tracks->track_table->catalog;
	struct perfetto_heap *heap = must_alloc(sizeof(*heap));

	heap->tracks = tracks;
	heap->interning.catalog = catalog;
	heap->interning.first_iid = 1;
	heap->process = process_info_of(tracks->track_table, thread);
	heap->thread = heap_thread_of(tracks->track_table, thread);
	heap->name = tracks->track_table->threads[thread].name;
	heap->sequence = perfetto_add_heap_sequence(tracks);
	return heap;
}

static struct packet begin_packet(struct perfetto_heap *heap, unsigned field, size_t room)
{
	struct packet packet = { .length_bytes = 1 };
	char *at = buffer_room(&heap->tracks->out_stream->buffer, PACKET_BYTES + room);

	packet.body = pb_begin(at, TRACE_PACKET, 1);
	at = pb_varint(pb_varint(packet.body, PACKET_TIMESTAMP, heap->ts_ns), PACKET_SEQUENCE_ID,
		       heap->sequence);
	packet.message = pb_begin(at, field, 1);
	return packet;
}

static void end_packet(struct perfetto_heap *heap, struct packet packet, char *at)
{
	struct out_stream *out_stream = heap->tracks->out_stream;

	at = pb_end(packet.message, at, 1);
	buffer_commit(&out_stream->buffer,
		      heap->interning.pending.len
			      ? perfetto_put_definitions(out_stream, &heap->interning, packet, at)
			      : pb_end(packet.body, at, 1));
	perfetto_drain(heap->tracks, out_stream);
}

static char *put_change(struct perfetto_heap *heap, char *at, size_t index)
{
	struct stack_bytes *stack = &heap->stacks[index];
	uint64_t was = heap->thread.kind == HEAP_LIVE ? stack->allocated - stack->freed : 0,
		 is = stack->in_profile;

	stack->in_profile = 0;
	if (is == was)
		return at;
	stack->allocated += MAX(is, was) - was;
	stack->freed += MAX(is, was) - is;

	char *body = pb_begin(at, DUMP_STACK, 1);

	at = pb_varint(pb_varint(body, STACK_IID, index + 1), STACK_ALLOCATED, stack->allocated);
	return pb_end(body, pb_varint(at, STACK_FREED, stack->freed), 1);
}

static void write_dump(struct perfetto_heap *heap)
{
	struct str name = catalog_text(heap->interning.catalog, heap->name);

	for (size_t i = 0; i < heap->count;) {
		size_t end = MIN(i + STACKS_PER_PACKET, heap->count);
		struct packet packet = begin_packet(heap, PACKET_PROFILE,
						    name.len + (end - i) * 4 * PB_FIELD_BYTES);
		char *dump = pb_begin(packet.message, PROFILE_DUMP, 1);
		char *at = pb_varint(dump, DUMP_PID, (uint64_t)heap->process->pid);

		at = pb_bytes(pb_varint(at, DUMP_TIMESTAMP, heap->ts_ns), DUMP_HEAP_NAME, name);
		while (i < end)
			at = put_change(heap, at, i++);
		at = pb_varint(pb_end(dump, at, 1), PROFILE_CONTINUED, end < heap->count);
		end_packet(heap, packet, pb_varint(at, PROFILE_INDEX, heap->packet_count++));
	}
}

void perfetto_heap_add(struct perfetto_heap *heap, const struct event *sample)
{
	uint64_t ts_ns = (uint64_t)(sample->ts_ns + perfetto_shift_ns(heap->process));

	if (ts_ns != heap->ts_ns)
		write_dump(heap);
	heap->ts_ns = ts_ns;

	uint64_t iid = perfetto_stack_iid(&heap->interning, event_stack(sample)),
		 bytes = heap_sample_bytes(sample);
	size_t place = MIN(iid, MAX_STACKS);
	struct packet packet = begin_packet(heap, PACKET_HEAP_SAMPLE, 0);
	char *at = pb_varint(packet.message, SAMPLE_PID, (uint64_t)heap->process->pid);

	at = pb_varint(pb_varint(at, SAMPLE_TID, heap->thread.tid), SAMPLE_CALLSTACK, iid);
	at = pb_varint(pb_varint(at, SAMPLE_BYTES, bytes), SAMPLE_KIND, heap->thread.kind);
	end_packet(heap, packet, at);
	ARRAY_RESERVE(heap->stacks, heap->capacity, place);
	heap->count = MAX(heap->count, place);
	heap->stacks[place - 1].in_profile += bytes;
}

void perfetto_heap_end(struct perfetto_heap *heap)
{
	write_dump(heap);
	perfetto_interning_free(&heap->interning);
	free(heap->stacks);
	free(heap);
}
