/* A legacy event is a Chrome JSON event in protobuf. Those not tied to a track are converted back
 * to JSON, so that only the Chrome reader interprets async events, flows, counters, objects,
 * metadata and V8 profiles. */
#include <inttypes.h>

#include "lib/json/quote.h"
#include "lib/read/perfetto/trace.h"
#include "lib/read/reader.h"

#define PHASES_WITH_ID "benSTpFstf"
#define OTHER_PHASES "CMNODPcvV"

static bool is_among(int32_t phase, const char *phases)
{
	return phase > 0 && phase <= INT8_MAX && strchr(phases, phase);
}

static void append_text(struct buffer *line, const char *key, struct str text)
{
	if (!text.len)
		return;
	buffer_format(line, ",\"%s\":", key);
	json_append_quoted(line, text);
}

/* False if the event has no id. */
static bool append_id(struct buffer *line, const Pf__LegacyEvent *legacy)
{
	if (legacy->has_unscoped_id)
		buffer_format(line, ",\"id\":\"0x%" PRIx64 "\"", legacy->unscoped_id);
	else if (legacy->has_local_id)
		buffer_format(line, ",\"id2\":{\"local\":\"0x%" PRIx64 "\"}", legacy->local_id);
	else if (legacy->has_global_id)
		buffer_format(line, ",\"id2\":{\"global\":\"0x%" PRIx64 "\"}", legacy->global_id);
	else
		return false;
	return true;
}

static void read_line(struct perfetto_trace *trace, struct buffer *line, bool last)
{
	struct json_scanner padded = json_scan_buffer(line);

	chrome_reader.read(trace->chrome, str_between(padded.at, padded.end), last);
	event_buffer_flush_if_full(trace->origin->context->event_buffer);
}

void perfetto_read_legacy(struct perfetto_trace *trace, const struct track *track,
			  const Pf__LegacyEvent *legacy, struct event header)
{
	struct buffer *line = &trace->args;

	line->len = 0;
	buffer_format(line, "{\"ph\":\"%c\",\"ts\":", legacy->phase);
	json_append_scaled(line, header.ts_ns, 3);

	bool has_id = append_id(line, legacy);

	if (!is_among(legacy->phase, OTHER_PHASES) &&
	    !(has_id && is_among(legacy->phase, PHASES_WITH_ID))) {
		perfetto_leave_out(trace, LEFT_OUT_TRACK_EVENT, 1);
		return;
	}
	if (track->pid.number != ID_ABSENT)
		buffer_format(line, ",\"pid\":%" PRId64, track->pid.number);
	if (track->tid.number != ID_ABSENT)
		buffer_format(line, ",\"tid\":%" PRId64, track->tid.number);
	append_text(line, "name", perfetto_text(trace, header.name));
	append_text(line, "cat", perfetto_text(trace, header.category));
	append_text(line, "scope", str_of_bytes(legacy->id_scope));
	append_text(line, "bp", legacy->bind_to_enclosing ? STR("e") : STR(""));
	buffer_append_str(line, trace->json.len ? STR(",\"args\":") : STR(""));
	buffer_append_str(line, buffer_str(&trace->json));
	buffer_append_str(line, STR("}\n"));
	if (!trace->chrome)
		trace->chrome = chrome_reader.open(trace->origin);
	read_line(trace, line, false);
}

void perfetto_end_legacy(struct perfetto_trace *trace)
{
	if (!trace->chrome)
		return;
	trace->args.len = 0;
	read_line(trace, &trace->args, true);
	chrome_reader.close(trace->chrome);
}
