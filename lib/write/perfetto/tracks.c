#include "lib/write/perfetto/tracks.h"

#include <inttypes.h>

#include "lib/base/checksum.h"
#include "lib/base/suggest.h"
#include "lib/model/heap_profile.h"
#include "lib/model/resource_process.h"
#include "lib/protobuf/writer.h"
#include "perfetto.pb-c.h"

/* Fields of TrackDescriptor and CounterDescriptor: see proto/perfetto.proto. */
enum {
	UUID = 1,
	NAME = 2,
	PARENT_UUID = 5,
	COUNTER = 8,
	COUNTER_TYPE = 1
};

#define ORDER_BY_RANK 1
#define CLOCK_OF_HEAP_DUMPS 4 /* MONOTONIC_COARSE */

static void add_to_digest(struct perfetto_tracks *tracks)
{
	uint64_t sum = checksum(buffer_str(&tracks->out_stream->buffer));

	tracks->digest[0] = hash_pair(sum, tracks->digest[0]);
	tracks->digest[1] += sum;
}

void perfetto_flush(struct perfetto_tracks *tracks)
{
	add_to_digest(tracks);
	out_stream_flush(tracks->out_stream);
}

static void write_packet(struct perfetto_tracks *tracks, const Pf__Packet *packet)
{
	struct buffer *out = &tracks->out_stream->buffer;
	size_t len = pf__packet__get_packed_size(packet);
	char *at = put_varint(
		pb_tag(buffer_room(out, PB_FIELD_BYTES + len), TRACE_PACKET, WIRE_BYTES), len);

	buffer_commit(out, at + pf__packet__pack(packet, (uint8_t *)at));
	perfetto_drain(tracks, tracks->out_stream);
}

static void write_on_sequence(struct perfetto_tracks *tracks, Pf__Packet *packet, uint32_t sequence)
{
	packet->has_sequence_id = true;
	packet->sequence_id = sequence;
	write_packet(tracks, packet);
}

static ProtobufCBinaryData bytes_of(struct str text)
{
	return (ProtobufCBinaryData){ text.len, (uint8_t *)text.data };
}

static void write_descriptor(struct perfetto_tracks *tracks, Pf__TrackDescriptor *descriptor,
			     uint64_t uuid)
{
	Pf__Packet packet = PF__PACKET__INIT;

	descriptor->has_uuid = true;
	descriptor->uuid = uuid;
	packet.track_descriptor = descriptor;
	write_on_sequence(tracks, &packet, PERFETTO_SHARED_SEQUENCE);
}

/* Writes the first packet of a new sequence, and returns its id. */
static uint32_t add_sequence(struct perfetto_tracks *tracks, Pf__Packet *first)
{
	first->has_sequence_flags = first->has_first_on_sequence = true;
	first->sequence_flags = PERFETTO_STARTS_INTERNING;
	first->first_on_sequence = true;
	write_on_sequence(tracks, first, ++tracks->sequence_count);
	return tracks->sequence_count;
}

static void write_start(struct perfetto_tracks *tracks)
{
	Pf__Packet marker = PF__PACKET__INIT, first = PF__PACKET__INIT;

	marker.has_synchronization_marker = true;
	marker.synchronization_marker =
		bytes_of(STR("\x82\x47\x7a\x76\xb2\x8d\x42\xba\x81\xdc\x33\x32\x6d\x57\xa0\x79"));
	for (int i = 0; i < PERFETTO_MARKER_COUNT; i++)
		write_packet(tracks, &marker);
	add_sequence(tracks, &first); /* PERFETTO_SHARED_SEQUENCE */
}

/* A packet that ties a clock to the trace's own. They are always tied at 0, since the trace's
 * clock may not go back from one snapshot to the next. */
struct clock_packet {
	Pf__Packet packet;
	Pf__ClockSnapshot snapshot;
	Pf__Clock trace_clock, clock, *clocks[2];
};

/* With a `step_ns`, the clock is incremental. */
static void clock_packet_init(struct clock_packet *tie, uint32_t clock_id, uint64_t step_ns)
{
	*tie = (struct clock_packet){ PF__PACKET__INIT, PF__CLOCK_SNAPSHOT__INIT, PF__CLOCK__INIT,
				      .clocks = { &tie->trace_clock, &tie->clock } };
	tie->trace_clock.has_id = tie->trace_clock.has_timestamp = true;
	tie->trace_clock.id = PERFETTO_CLOCK_OF_BOOT;
	tie->clock = tie->trace_clock;
	tie->clock.id = clock_id;
	tie->clock.has_is_incremental = tie->clock.is_incremental = step_ns != 0;
	tie->clock.has_unit_ns = step_ns != 0;
	tie->clock.unit_ns = step_ns;
	tie->snapshot.n_clocks = COUNT_OF(tie->clocks);
	tie->snapshot.clocks = tie->clocks;
	tie->packet.clock_snapshot = &tie->snapshot;
}

uint32_t perfetto_add_stepped_sequence(struct perfetto_tracks *tracks, uint32_t thread,
				       uint64_t cpu_uuid, uint64_t step_ns)
{
	Pf__TrackEventDefaults of_events = PF__TRACK_EVENT_DEFAULTS__INIT;
	Pf__Defaults defaults = PF__DEFAULTS__INIT;
	struct clock_packet first;

	clock_packet_init(&first, PERFETTO_FIRST_SEQUENCE_CLOCK, step_ns);
	of_events.has_track_uuid = true;
	of_events.track_uuid = perfetto_thread_uuid(thread);
	of_events.n_extra_counter_track_uuids = 1;
	of_events.extra_counter_track_uuids = &cpu_uuid;
	defaults.track_event = thread ? &of_events : NULL;
	defaults.has_clock_id = true;
	defaults.clock_id = PERFETTO_FIRST_SEQUENCE_CLOCK;
	first.packet.defaults = &defaults;
	return add_sequence(tracks, &first.packet);
}

void perfetto_reset_stepped_clock(struct perfetto_tracks *tracks, uint32_t sequence,
				  uint64_t step_ns)
{
	struct clock_packet reset;

	clock_packet_init(&reset, PERFETTO_FIRST_SEQUENCE_CLOCK, step_ns);
	write_on_sequence(tracks, &reset.packet, sequence);
}

/* Perfetto takes steps only on the sequence that described their track. */
void perfetto_describe_stepped_cpu_track(struct perfetto_tracks *tracks, uint32_t sequence,
					 uint32_t thread, uint64_t uuid, uint64_t step_ns)
{
	Pf__CounterDescriptor counter = PF__COUNTER_DESCRIPTOR__INIT;
	Pf__TrackDescriptor descriptor = PF__TRACK_DESCRIPTOR__INIT;
	Pf__Packet packet = PF__PACKET__INIT;

	counter.has_type = counter.has_unit_multiplier = true;
	counter.type = PERFETTO_COUNTER_OF_CPU_TIME;
	counter.unit_multiplier = (int64_t)step_ns;
	counter.has_is_incremental = counter.is_incremental = true;
	descriptor.has_uuid = descriptor.has_parent_uuid = true;
	descriptor.uuid = uuid;
	descriptor.parent_uuid = perfetto_thread_uuid(thread);
	descriptor.counter = &counter;
	packet.track_descriptor = &descriptor;
	write_on_sequence(tracks, &packet, sequence);
}

uint32_t perfetto_add_heap_sequence(struct perfetto_tracks *tracks)
{
	struct clock_packet first;

	clock_packet_init(&first, CLOCK_OF_HEAP_DUMPS, 0);
	return add_sequence(tracks, &first.packet);
}

uint32_t perfetto_add_span_sequence(struct perfetto_tracks *tracks)
{
	Pf__Packet first = PF__PACKET__INIT;

	first.has_span_parts = true;
	first.span_parts = bytes_of(STR(""));
	return tracks->span_sequence = add_sequence(tracks, &first);
}

static Pf__ResourceProcess resource_of(const struct track_table *track_table, uint32_t process)
{
	const struct catalog *catalog = track_table->catalog;
	const struct process_info *entry = &track_table->processes[process];
	struct identity id = catalog_process(catalog, process);
	Pf__ResourceProcess resource = PF__RESOURCE_PROCESS__INIT;

	resource.has_sender = resource.has_name = true;
	resource.sender = bytes_of(catalog_text(catalog, id.owner));
	resource.name = bytes_of(catalog_text(catalog, entry->name ? entry->name : entry->program));
	resource.has_pid = id.number != ID_ABSENT;
	resource.pid = id.number;
	resource.has_host = entry->host != 0;
	resource.host = bytes_of(catalog_text(catalog, entry->host));
	return resource;
}

static void describe_process(struct perfetto_tracks *tracks, uint32_t id)
{
	const struct process_info *entry = &tracks->track_table->processes[id];
	int64_t shift_ns = entry->clock_shift_ns + perfetto_shift_ns(entry);
	Pf__TrackDescriptor descriptor = PF__TRACK_DESCRIPTOR__INIT;
	Pf__ProcessDescriptor process = PF__PROCESS_DESCRIPTOR__INIT;
	Pf__ResourceProcess resource = resource_of(tracks->track_table, id);
	ProtobufCBinaryData labels[2];
	struct buffer shift = { 0 };

	tracks->name.len = 0;
	track_table_append_process_name(tracks->track_table, id, &tracks->name);
	process.has_pid = true;
	process.pid = entry->pid;
	process.has_name = tracks->name.len > 0;
	process.name = bytes_of(buffer_str(&tracks->name));
	process.has_sort_index = descriptor.has_sibling_order_rank = entry->sort_index != 0;
	process.sort_index = descriptor.sibling_order_rank = entry->sort_index;
	process.labels = labels;
	if (entry->labels)
		labels[process.n_labels++] =
			bytes_of(catalog_text(tracks->track_table->catalog, entry->labels));
	if (shift_ns) {
		buffer_format(&shift, "clock shifted by %+" PRId64 " ns", shift_ns);
		labels[process.n_labels++] = bytes_of(buffer_str(&shift));
	}
	/* Hosts share pids, so the one that is shown changes from file to file for them too. */
	if (entry->host || process_is_resource(tracks->track_table->catalog, id))
		process.resource = &resource;
	descriptor.process = &process;
	write_descriptor(tracks, &descriptor, perfetto_process_uuid(tracks->track_table, id));
	buffer_free(&shift);
}

static void describe_thread(struct perfetto_tracks *tracks, uint32_t id)
{
	const struct thread_info *entry = &tracks->track_table->threads[id];
	Pf__TrackDescriptor descriptor = PF__TRACK_DESCRIPTOR__INIT;
	Pf__ThreadDescriptor thread = PF__THREAD_DESCRIPTOR__INIT;

	tracks->name.len = 0;
	track_table_append_thread_name(tracks->track_table, id, &tracks->name);
	thread.has_pid = thread.has_tid = true;
	thread.pid = process_info_of(tracks->track_table, id)->pid;
	thread.tid = entry->tid;
	thread.has_name = tracks->name.len > 0;
	thread.name = bytes_of(buffer_str(&tracks->name));
	thread.has_sort_index = descriptor.has_sibling_order_rank = entry->sort_index != 0;
	thread.sort_index = descriptor.sibling_order_rank = entry->sort_index;
	thread.has_sample_unit = entry->unit != UNIT_TICKS;
	thread.sample_unit = entry->unit;
	descriptor.thread = &thread;
	write_descriptor(tracks, &descriptor, perfetto_thread_uuid(id));
}

/* Ranks count only if the root track says so. Without any, the viewer's own order is better. */
static void describe_order(struct perfetto_tracks *tracks)
{
	const struct track_table *track_table = tracks->track_table;
	Pf__TrackDescriptor root = PF__TRACK_DESCRIPTOR__INIT;

	for (uint32_t i = 1; i < track_table->thread_count; i++) {
		const struct process_info *process = process_info_of(track_table, i);

		root.has_process_ordering |= process->present && process->sort_index;
		root.has_thread_ordering |=
			track_table->threads[i].present && track_table->threads[i].sort_index;
	}
	root.process_ordering = root.thread_ordering = ORDER_BY_RANK;
	if (root.has_process_ordering || root.has_thread_ordering)
		write_descriptor(tracks, &root, 0);
}

void perfetto_tracks_begin(struct perfetto_tracks *tracks, struct out_stream *out_stream,
			   const struct track_table *track_table)
{
	uint32_t process_count = catalog_count(track_table->catalog, TABLE_PROCESSES);

	*tracks = (struct perfetto_tracks){ .out_stream = out_stream,
					    .track_table = track_table,
					    .last_uuid = perfetto_process_uuid(track_table,
									       process_count) };
	write_start(tracks);
	describe_order(tracks);
	for (uint32_t i = 1; i < process_count; i++)
		if (track_table->processes[i].present)
			describe_process(tracks, i);
	for (uint32_t i = 1; i < track_table->thread_count; i++)
		if (track_table->threads[i].present && !heap_thread_of(track_table, i).kind)
			describe_thread(tracks, i);
}

/* Async slices can take thousands of these, so it is not left to protobuf-c. */
uint64_t perfetto_add_track(struct perfetto_tracks *tracks, enum perfetto_track_kind kind,
			    uint64_t parent_uuid, struct str name)
{
	struct buffer *out = &tracks->out_stream->buffer;
	char *packet =
		pb_begin(buffer_room(out, 8 * (size_t)PB_FIELD_BYTES + name.len), TRACE_PACKET, 1);
	uint32_t sequence =
		kind == TRACK_OF_SPANS ? tracks->span_sequence : PERFETTO_SHARED_SEQUENCE;
	char *descriptor = pb_begin(pb_varint(packet, PACKET_SEQUENCE_ID, sequence),
				    PACKET_TRACK_DESCRIPTOR, 1);
	char *at = pb_varint(descriptor, UUID, ++tracks->last_uuid);

	if (name.len)
		at = pb_bytes(at, NAME, name);
	if (parent_uuid)
		at = pb_varint(at, PARENT_UUID, parent_uuid);
	if (kind == TRACK_OF_CPU_TIME) {
		char *counter = pb_begin(at, COUNTER, 1);

		at = pb_end(counter, pb_varint(counter, COUNTER_TYPE, PERFETTO_COUNTER_OF_CPU_TIME),
			    1);
	}
	buffer_commit(out, pb_end(packet, pb_end(descriptor, at, 1), 1));
	perfetto_drain(tracks, tracks->out_stream);
	return tracks->last_uuid;
}

static void set_unit(Pf__CounterDescriptor *counter, struct str unit)
{
	static const char *const units[] = { PERFETTO_COUNTER_UNITS, NULL };

	counter->unit = word_index(unit, units) + 1;
	counter->has_unit = counter->unit > 0;
	counter->has_unit_name = !counter->has_unit;
	counter->unit_name = bytes_of(unit);
}

uint64_t perfetto_add_counter_track(struct perfetto_tracks *tracks, uint64_t parent_uuid,
				    const struct event *counter)
{
	struct str category = catalog_text(tracks->track_table->catalog, counter->category);
	Pf__TrackDescriptor descriptor = PF__TRACK_DESCRIPTOR__INIT;
	Pf__CounterDescriptor of_counter = PF__COUNTER_DESCRIPTOR__INIT;

	if (str_starts_with(category, COUNTER_UNIT_PREFIX))
		set_unit(&of_counter, str_after(category, strlen(COUNTER_UNIT_PREFIX)));
	descriptor.name = bytes_of(catalog_text(tracks->track_table->catalog, counter->name));
	descriptor.has_name = descriptor.name.len > 0;
	descriptor.has_parent_uuid = true;
	descriptor.parent_uuid = parent_uuid;
	descriptor.counter = &of_counter;
	write_descriptor(tracks, &descriptor, ++tracks->last_uuid);
	return tracks->last_uuid;
}

/* Perfetto's UI caches a trace by its uuid, and would otherwise make one from the first bytes. It
 * comes from the content, so that a segment that is finished again gives the same file. */
void perfetto_tracks_end(struct perfetto_tracks *tracks)
{
	Pf__TraceUuid uuid = PF__TRACE_UUID__INIT;
	Pf__Packet packet = PF__PACKET__INIT;

	add_to_digest(tracks);
	uuid.has_msb = uuid.has_lsb = true;
	/* With the top bit set, every uuid takes the same room. */
	uuid.msb = (int64_t)tracks->digest[0] | INT64_MIN;
	uuid.lsb = (int64_t)tracks->digest[1] | INT64_MIN;
	packet.trace_uuid = &uuid;
	write_packet(tracks, &packet);
	buffer_free(&tracks->name);
}
