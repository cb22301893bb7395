/* The four kinds of packet that hold sampled stacks. */
#include <inttypes.h>

#include "lib/base/utf8.h"
#include "lib/model/span_context.h"
#include "lib/read/heap_sample.h"
#include "lib/read/perfetto/trace.h"

enum {
	TIMEBASE_NS = 1,
	TIMEBASE_BYTES = 4
};

/* Returns the unit in the low byte and the multiplier above it; 0 if the weights are not used. */
uint64_t perfetto_timebase(const Pf__Timebase *timebase)
{
	if (!timebase || (timebase->unit != TIMEBASE_NS && timebase->unit != TIMEBASE_BYTES))
		return 0;
	return MIN(MAX(timebase->unit_multiplier, 1), UINT64_MAX >> 8) << 8 |
	       (uint64_t)timebase->unit;
}

static uint64_t ids_of(const Pf__TaskContext *task)
{
	return (uint64_t)task->pid << 32 | (task->has_tid ? task->tid : task->pid);
}

void perfetto_intern_sample_parts(struct perfetto_trace *trace, const Pf__InternedData *data)
{
	for (size_t i = 0; i < data->n_task_contexts; i++)
		perfetto_set_interned(trace, INTERNED_TASK, data->task_contexts[i]->iid,
				      ids_of(data->task_contexts[i]));
	for (size_t i = 0; i < data->n_timebases; i++)
		perfetto_set_interned(trace, INTERNED_TIMEBASE, data->timebases[i]->iid,
				      perfetto_timebase(data->timebases[i]));
}

static struct event sample_of_unknown_length(const struct perfetto_trace *trace)
{
	return (struct event){ .kind = EVENT_SAMPLE,
			       .flags = EVENT_UNFINISHED,
			       .ts_ns = trace->ts_ns };
}

static void set_length(struct event *sample, uint64_t count, uint64_t unit_ns)
{
	uint64_t most_ns = (uint64_t)(EVENT_MAX_NS - 1 - MAX(sample->ts_ns, 0)), ns;

	sample->flags = 0;
	sample->dur_ns =
		(int64_t)(__builtin_mul_overflow(count, unit_ns, &ns) ? most_ns : MIN(ns, most_ns));
}

static void emit(struct perfetto_trace *trace, struct event sample, struct str stack)
{
	enum sample_unit unit =
		sample.flags & EVENT_UNFINISHED
			? UNIT_TICKS
			: (enum sample_unit)map_get(&trace->unit_of_thread, sample.thread);

	if (stack.len)
		origin_accept_sample(trace->origin, sample, unit, sample.dur_ns, stack);
	else
		perfetto_leave_out(trace, LEFT_OUT_SAMPLE, 1);
}

/* A trace id of any other length counts as none. */
static void append_span(struct buffer *fields, struct catalog *catalog,
			const Pf__PerfSample *packet)
{
	struct span_context span = { .span_id = packet->span_id };
	struct str id = str_of_bytes(packet->trace_id), name = str_of_bytes(packet->trace_name);

	if (id.len != sizeof(span.trace_id) && id.len != sizeof(uint64_t)) {
		buffer_append_str(fields, SAMPLE_NO_SPAN_FIELDS);
		return;
	}
	memcpy((char *)&span.trace_id + sizeof(span.trace_id) - id.len, id.data, id.len);
	name = name.len && utf8_is_valid(name)
		       ? utf8_prefix(catalog_redact_text(catalog, name), UINT8_MAX)
		       : STR("");
	span.flags = name.len                     ? SPAN_NAMED_TRACE
		     : id.len == sizeof(uint64_t) ? SPAN_SHORT_TRACE_ID
						  : 0;
	sample_fields_append(fields, &span, name);
}

static void emit_with_span(struct perfetto_trace *trace, struct event sample, struct str stack,
			   const Pf__PerfSample *packet)
{
	struct buffer *fields = &trace->json;

	fields->len = 0;
	append_span(fields, origin_catalog(trace->origin), packet);
	origin_accept(trace->origin, sample, stack,
		      &(struct event_extras){ .fields = buffer_str(fields) });
}

void perfetto_read_perf_sample(struct perfetto_trace *trace, const Pf__PerfSample *packet)
{
	struct event sample = sample_of_unknown_length(trace);
	struct str stack = perfetto_stack(trace, NULL, packet->callstack_iid, false);

	if (trace->is_ours && !packet->has_length_ns)
		return; /* a repeat of the previous sample, written to show its weight */
	if (trace->is_ours)
		set_length(&sample, packet->length_ns, 1);
	if (stack.len)
		sample.thread = perfetto_system_thread(trace, packet->pid, packet->tid);
	if (trace->is_ours && packet->has_trace_id && stack.len)
		emit_with_span(trace, sample, stack, packet);
	else
		emit(trace, sample, stack);
}

void perfetto_read_heap_sample(struct perfetto_trace *trace, const Pf__HeapSample *packet)
{
	struct origin *origin = trace->origin;
	struct catalog *catalog = origin_catalog(origin);
	struct str stack = perfetto_stack(trace, NULL, packet->callstack_iid, false);

	if (!stack.len || !packet->kind || packet->kind > HEAP_ALLOCATED ||
	    packet->tid > HEAP_MAX_TID || packet->bytes > HEAP_SAMPLE_MAX_BYTES) {
		perfetto_leave_out(trace, LEFT_OUT_SAMPLE, 1);
		return;
	}

	struct heap_thread heap = { (enum heap_kind)packet->kind, packet->tid };
	struct identity id = heap_thread_identity(heap);

	/* An OTLP resource has one thread for all ids. */
	id.owner = catalog_process_of(catalog,
				      perfetto_thread(trace, identity_of_number(packet->pid), id));

	struct event sample = { .count = 1,
				.thread = catalog_add_thread(catalog, id),
				.ts_ns = trace->ts_ns };

	if (map_add(&trace->unit_of_thread, sample.thread, UNIT_BYTES))
		origin_describe_heap(origin, sample.thread, heap);
	origin_count_received(origin);
	origin_emit_heap_sample(origin, sample, packet->bytes, stack);
	event_buffer_flush_if_full(origin->context->event_buffer);
}

/* Samples weighed in bytes are placed end to end on the time axis. They get their own thread,
 * separate from time samples. */
static void weigh_in_bytes(struct perfetto_trace *trace, struct event *sample, uint64_t bytes)
{
	struct catalog *catalog = origin_catalog(trace->origin);
	struct identity tid = catalog_thread(catalog, sample->thread),
			named = { .number = ID_ABSENT };
	uint64_t end = map_get(&trace->bytes_end_of_thread, sample->thread), key = sample->thread;

	trace->json.len = 0;
	buffer_format(&trace->json, "bytes of thread %" PRId64, tid.number);
	named.text = perfetto_add_text(trace, buffer_str(&trace->json));
	sample->thread = perfetto_thread(trace, catalog_process(catalog, tid.owner), named);
	if (!end) {
		origin_emit_unit(trace->origin, sample->thread, UNIT_BYTES);
		map_set(&trace->unit_of_thread, sample->thread, UNIT_BYTES);
	}
	sample->ts_ns = MAX(MAX(sample->ts_ns, 0), (int64_t)end - 1);
	set_length(sample, bytes, NS_PER_WEIGHT);
	map_set(&trace->bytes_end_of_thread, key, (uint64_t)event_end_ns(sample) + 1);
}

void perfetto_read_stack_sample(struct perfetto_trace *trace, const Pf__StackSample *packet)
{
	const struct sequence *sequence = trace->sequence;
	struct event sample = sample_of_unknown_length(trace);
	uint64_t ids = packet->task ? ids_of(packet->task)
				    : map_get(&sequence->interned[INTERNED_TASK], packet->task_iid);
	uint64_t timebase =
		packet->timebase ? perfetto_timebase(packet->timebase)
		: packet->has_timebase_iid
			? map_get(&sequence->interned[INTERNED_TIMEBASE], packet->timebase_iid)
			: sequence->timebase;
	uint64_t weight;

	if (__builtin_mul_overflow(packet->weight, timebase >> 8, &weight))
		weight = UINT64_MAX;
	sample.thread = perfetto_system_thread(trace, (int64_t)(ids >> 32), (uint32_t)ids);
	if (weight && (uint8_t)timebase == TIMEBASE_BYTES)
		weigh_in_bytes(trace, &sample, weight);
	else if (weight)
		set_length(&sample, weight, 1);
	emit(trace, sample, perfetto_stack(trace, packet->callstack, packet->callstack_iid, false));
}

void perfetto_read_sample_run(struct perfetto_trace *trace, const Pf__SampleRun *run)
{
	const struct sequence *sequence = trace->sequence;
	uint32_t thread = perfetto_track(trace, sequence->thread_uuid ? sequence->thread_uuid
								      : sequence->track_uuid)
				  ->thread;

	for (size_t i = 0; i < run->n_callstack_iids; i++) {
		bool has_time = i < run->n_time_deltas_us &&
				perfetto_add_time_delta(trace, run->time_deltas_us[i]);
		struct event sample = sample_of_unknown_length(trace);

		sample.thread = thread;
		emit(trace, sample,
		     has_time ? perfetto_stack(trace, NULL, run->callstack_iids[i], false)
			      : STR(""));
	}
}
