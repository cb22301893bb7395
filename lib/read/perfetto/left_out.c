/* Counts the data that the model cannot represent, and reports it to the user. */
#include <inttypes.h>

#include "lib/read/perfetto/trace.h"

#define PROFILE_PACKET 37

/* Indexed by the packet's field number. */
static const char *const kinds[] = {
	[LEFT_OUT_OTHER] = "metadata and other packets",
	[LEFT_OUT_FTRACE] = "kernel events from ftrace",
	[7] = "system statistics",
	[9] = "process statistics",
	[LEFT_OUT_TRACK_EVENT] = "track events with no known type, id or value",
	[PROFILE_PACKET] = "native heap profiles",
	[38] = "battery counters",
	[39] = "Android logs",
	[40] = "power rails",
	[52] = "GPU counters",
	[53] = "GPU render stages",
	[56] = "Java heap graphs",
	[57] = "graphics frame events",
	[LEFT_OUT_SAMPLE] = "samples without a stack",
	[68] = "memory maps",
	[73] = "memory snapshots",
	[76] = "frame timelines",
	[84] = "statsd atoms",
	[95] = "ETW events",
	[117] = "kernel task states",
	[132] = "journald logs",
};

void perfetto_leave_out(struct perfetto_trace *trace, unsigned kind, size_t count)
{
	if (count)
		map_set(&trace->left_out, kind, map_get(&trace->left_out, kind) + count);
	while (count--)
		origin_skip(trace->origin);
}

static bool only_sets_state(const Pf__Packet *packet)
{
	return packet->has_synchronization_marker || packet->clock_snapshot || packet->trace_uuid ||
	       packet->extension_descriptor || packet->has_sequence_flags ||
	       packet->state_cleared || packet->interned_data || packet->defaults;
}

void perfetto_leave_out_packet(struct perfetto_trace *trace, const Pf__Packet *packet)
{
	unsigned kind = LEFT_OUT_OTHER;

	for (unsigned i = 0; i < packet->base.n_unknown_fields; i++) {
		uint32_t field = packet->base.unknown_fields[i].tag;

		if (field < COUNT_OF(kinds) && kinds[field])
			kind = field;
	}
	if (kind == PROFILE_PACKET && trace->is_ours)
		return; /* it repeats our own heap samples */
	if (kind != LEFT_OUT_OTHER || !only_sets_state(packet))
		perfetto_leave_out(trace, kind, 1);
}

void perfetto_end_left_out(struct perfetto_trace *trace)
{
	struct buffer text = { 0 };
	uint64_t others = map_get(&trace->left_out, LEFT_OUT_OTHER);
	/* Every recording has some metadata packets, so those alone need no warning. */
	bool should_warn = trace->left_out.count > (others != 0) ||
			   (others && others == trace->origin->received);

	for (unsigned i = 1; i <= COUNT_OF(kinds); i++) {
		unsigned kind = i % COUNT_OF(kinds);
		uint64_t count = map_get(&trace->left_out, kind);

		if (count)
			buffer_format(
				&text, "%s%s (%" PRIu64 ")",
				text.len ? ", "
					 : "traced does not read these parts of a Perfetto trace: ",
				kinds[kind], count);
	}
	if (should_warn)
		trace->origin->report(trace->origin, (struct position){ 0 }, text.data);
	buffer_free(&text);
	map_free(&trace->left_out);
}
