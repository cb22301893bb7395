#include "lib/read/v8/log.h"

uint32_t v8_add_text(struct v8_log *log, const char *prefix, struct str escaped)
{
	struct buffer *text = &log->origin->context->event_buffer->scratch;

	text->len = 0;
	buffer_append_str(text, str_of(prefix));
	v8_append_unescaped(text, escaped);
	return catalog_add_text(origin_catalog(log->origin), buffer_str(text));
}

/* The main isolate is the process's main thread, where the program's own spans are too. */
static uint32_t thread_of(struct v8_log *log, bool is_timer)
{
	struct origin *origin = log->origin;
	struct identity pid = identity_of_number(origin->default_pid), tid = pid;

	if (is_timer || origin->worker) {
		tid.number = ID_ABSENT;
		tid.text = v8_add_text(log,
				       !is_timer        ? "worker "
				       : origin->worker ? "V8 timers of worker "
							: "V8 timers",
				       str_of(origin->worker ? origin->worker : ""));
	}
	return origin_thread(origin, pid, tid);
}

static void describe(struct v8_log *log, uint32_t thread)
{
	struct origin *origin = log->origin;

	log->described_generation = origin_catalog(origin)->generation;
	if (log->program.len && !origin->program)
		origin_emit_property(origin, thread, PROPERTY_PROGRAM, buffer_str(&log->program));
	if (log->labels.len)
		origin_emit_property(origin, thread, PROPERTY_PROCESS_LABELS,
				     buffer_str(&log->labels));
}

void v8_emit(struct v8_log *log, struct event header, struct str args, bool is_timer)
{
	struct origin *origin = log->origin;

	if (origin->replaying || log->natives.wanted_count)
		return;
	header.count = 1;
	header.thread = thread_of(log, is_timer);
	header.ts_ns = origin_time(origin, header.ts_ns);
	origin_count_received(origin);
	origin_emit(origin, header, args, NULL);
	origin_describe_process(origin);
	if (log->described_generation != origin_catalog(origin)->generation)
		describe(log, header.thread);
}
