#include "lib/write/chrome_events.h"

struct buffer *chrome_begin_event(struct chrome_events *events, uint32_t thread, struct str name,
				  int64_t ts_ns)
{
	struct buffer *out = &events->outlet->buffer;

	outlet_drain(events->outlet);
	if (events->has_events)
		buffer_append_str(out, events->is_document ? STR("},\n") : STR("}\n"));
	else if (events->is_document)
		buffer_append_str(out, STR("{\"traceEvents\":[\n"));
	events->has_events = true;
	if (thread != events->thread || !events->ids.len) {
		events->thread = thread;
		events->ids.len = 0;
		buffer_format(&events->ids, ",\"pid\":%d,\"tid\":%d,\"ts\":",
			      roster_process_of(events->roster, thread)->pid,
			      events->roster->threads[thread].tid);
	}
	buffer_append_str(out, STR("{\"name\":"));
	json_append_quoted(out, name);
	buffer_append_str(out, buffer_str(&events->ids));
	json_append_scaled(out, ts_ns, 3);
	return out;
}

void chrome_end_file(struct chrome_events *events)
{
	struct buffer *out = &events->outlet->buffer;

	if (events->has_events)
		buffer_append_str(out, STR("}\n"));
	if (events->is_document)
		buffer_append_str(out,
				  events->has_events ? STR("]}\n") : STR("{\"traceEvents\":[]}\n"));
	buffer_free(&events->ids);
}
