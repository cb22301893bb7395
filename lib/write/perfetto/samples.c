#include "lib/write/perfetto/samples.h"

#include "lib/model/span_context.h"
#include "lib/write/sample_repeats.h"

/* Fields of PerfSample: see proto/perfetto.proto. */
enum {
	SAMPLE_PID = 2,
	SAMPLE_TID = 3,
	SAMPLE_CALLSTACK = 4,
	SAMPLE_TRACE_NAME = 996,
	SAMPLE_SPAN_ID = 997,
	SAMPLE_TRACE_ID = 998,
	SAMPLE_LENGTH = 999
};

static NOINLINE char *put_span_of_sample(char *at, const struct event *sample)
{
	const struct span_context *span = span_context_of(sample);

	if (!span)
		return sample_names_no_span(sample) ? pb_bytes(at, SAMPLE_TRACE_ID, STR("")) : at;
	at = pb_bytes(at, SAMPLE_TRACE_ID,
		      str_after(STR_OF_VALUE(span->trace_id),
				span->flags & SPAN_SHORT_TRACE_ID ? sizeof(uint64_t) : 0));
	if (span->flags & SPAN_NAMED_TRACE)
		at = pb_bytes(at, SAMPLE_TRACE_NAME,
			      event_field_find(event_fields(sample), EVENT_FIELD_TRACE_NAME));
	return pb_fixed64(at, SAMPLE_SPAN_ID, span->span_id);
}

void perfetto_write_sample(struct perfetto_sequence *sequence, const struct event *sample,
			   int64_t shift_ns)
{
	const struct track_table *track_table = sequence->tracks->track_table;
	struct sample_repeats repeats = sample_repeats_of(track_table, sample);
	uint64_t stack =
		repeats.count ? perfetto_stack_iid(&sequence->interning, event_stack(sample)) : 0;

	for (int64_t i = 0; i < repeats.count; i++) {
		struct packet packet = { .length_bytes = 1 };
		char *at = perfetto_begin_packet(sequence, &packet, PACKET_PERF_SAMPLE,
						 UINT8_MAX /* for a trace name */);

		at = pb_varint(at, SAMPLE_PID,
			       (uint64_t)process_info_of(track_table, sample->thread)->pid);
		at = pb_varint(at, SAMPLE_TID, (uint64_t)track_table->threads[sample->thread].tid);
		at = pb_varint(at, SAMPLE_CALLSTACK, stack);
		if (!i)
			at = pb_varint(at, SAMPLE_LENGTH, (uint64_t)sample->dur_ns);
		if (unlikely(sample->flags & EVENT_HAS_FIELDS) && !i)
			at = put_span_of_sample(at, sample);
		perfetto_end_packet(sequence, &packet, at,
				    sample->ts_ns + shift_ns + i * repeats.step_ns, true);
	}
}
