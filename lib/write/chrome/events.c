#include "lib/write/chrome/events.h"

#include <inttypes.h>

#include "lib/base/hash.h"
#include "lib/model/heap_profile.h"
#include "lib/model/host_name.h"

static struct buffer *begin_event(struct chrome_events *events, uint32_t thread, struct str name,
				  int64_t ts_ns)
{
	struct buffer *out = &events->out_stream->buffer;

	out_stream_flush_if_full(events->out_stream);
	if (events->has_events)
		buffer_append_str(out, events->is_document ? STR("},\n") : STR("}\n"));
	else if (events->is_document)
		buffer_append_str(out, STR("{\"traceEvents\":[\n"));
	events->has_events = true;
	if (thread != events->thread || !events->ids.len) {
		struct heap_thread heap = heap_thread_of(events->track_table, thread);

		events->thread = thread;
		events->ids.len = 0;
		buffer_format(&events->ids, ",\"pid\":%d,\"tid\":%d,\"ts\":",
			      process_info_of(events->track_table, thread)->pid,
			      heap.kind ? (int32_t)heap.tid
					: events->track_table->threads[thread].tid);
	}
	buffer_append_str(out, STR("{\"name\":"));
	json_append_quoted(out, name);
	buffer_append_str(out, buffer_str(&events->ids));
	json_append_scaled(out, ts_ns, 3);
	return out;
}

/* Processes read from a saved file do not continue in a later output file. */
static bool is_from_saved_file(const struct catalog *catalog, uint32_t process)
{
	struct str sender = catalog_text(catalog, catalog_process(catalog, process).owner);

	return str_starts_with(sender, "file") || str_starts_with(sender, "dir:");
}

/* Naming each process as a sender lets a reader merge it across the daemon's files. */
static void name_sender(struct chrome_events *events, uint32_t thread)
{
	const struct track_table *track_table = events->track_table;
	uint32_t process = catalog_process_of(track_table->catalog, thread);
	struct buffer name = { 0 };

	if (!process || process == events->named_process ||
	    (is_from_saved_file(track_table->catalog, process) &&
	     !track_table->processes[process].host))
		return;
	events->named_process = process;
	if (!events->file_id) {
		int64_t start_ns, end_ns;

		track_table_span(track_table, &start_ns, &end_ns);
		events->file_id = hash_pair((uint64_t)start_ns, (uint64_t)end_ns) >> 11 | 1;
	}

	struct identity id = catalog_process(track_table->catalog, process);
	bool saves_pid = process_saves_pid(track_table, process);

	if (saves_pid)
		buffer_append_str(&name, catalog_text(track_table->catalog, id.owner));
	else
		track_table_append_process_name(track_table, process, &name);

	struct buffer *out = begin_event(events, thread, STR("sender"), 0);

	buffer_append_str(out, STR(",\"cat\":\"__metadata\",\"ph\":\"M\",\"args\":{\"name\":"));
	json_append_quoted(out, buffer_str(&name));
	if (saves_pid)
		buffer_format(out, ",\"" SAVED_PID_KEY "\":%" PRId64, id.number);
	buffer_format(out, ",\"traced_file\":%" PRIu64 "}", events->file_id);
	buffer_free(&name);
}

struct buffer *chrome_begin_event(struct chrome_events *events, uint32_t thread, struct str name,
				  int64_t ts_ns)
{
	if (thread != events->thread)
		name_sender(events, thread);
	return begin_event(events, thread, name, ts_ns);
}

void chrome_end_file(struct chrome_events *events)
{
	struct buffer *out = &events->out_stream->buffer;

	if (events->has_events)
		buffer_append_str(out, STR("}\n"));
	if (events->is_document)
		buffer_append_str(out,
				  events->has_events ? STR("]}\n") : STR("{\"traceEvents\":[]}\n"));
	buffer_free(&events->ids);
}
