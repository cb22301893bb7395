#include "lib/write/perfetto/sequence.h"

void perfetto_sequence_init(struct perfetto_sequence *sequence, struct perfetto_tracks *tracks)
{
	*sequence = (struct perfetto_sequence){
		.tracks = tracks,
		.out_stream = tracks->out_stream,
		.id_field = pb_ready_varint(PACKET_SEQUENCE_ID, PERFETTO_SHARED_SEQUENCE),
		.id = PERFETTO_SHARED_SEQUENCE,
		.interning = { .catalog = tracks->track_table->catalog, .first_iid = 1 }
	};
}

void perfetto_sequence_start_steps(struct perfetto_sequence *sequence, uint32_t thread,
				   uint32_t step_ns)
{
	sequence->latest_ns = sequence->latest_cpu_ns = 0;
	/* There can be thousands of async lanes, so they share one sequence and its names. */
	if (!thread && !sequence->thread && step_ns == sequence->step_ns) {
		perfetto_reset_stepped_clock(sequence->tracks, sequence->id, step_ns);
		return;
	}
	sequence->thread = thread;
	sequence->step_ns = step_ns;
	sequence->has_cpu_track = false;
	sequence->cpu_uuid = thread ? ++sequence->tracks->last_uuid : 0;
	sequence->id = perfetto_add_stepped_sequence(sequence->tracks, thread, sequence->cpu_uuid,
						     step_ns);
	sequence->id_field = pb_ready_varint(PACKET_SEQUENCE_ID, sequence->id);
	perfetto_interning_forget(&sequence->interning);
}

void perfetto_sequence_describe_cpu_track(struct perfetto_sequence *sequence)
{
	perfetto_describe_stepped_cpu_track(sequence->tracks, sequence->id, sequence->thread,
					    sequence->cpu_uuid, sequence->step_ns);
	sequence->has_cpu_track = true;
}
