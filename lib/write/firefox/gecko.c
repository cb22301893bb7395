/* Writes a Gecko profile, for the Firefox Profiler. The format keeps all of a thread's data
 * together and allows markers to overlap, so lanes are buffered by thread and written at the
 * end. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/json/quote.h"
#include "lib/write/firefox/gecko_thread.h"
#include "lib/write/heap_sums.h"
#include "lib/write/sample_repeats.h"

/* This version needs no table of sources, and every later viewer upgrades it. */
#define VERSION 31
/* The viewer attaches a process's name and counters to the thread with this name. */
#define MAIN_THREAD "GeckoMain"

struct gecko {
	struct writer writer;
	struct gecko_threads threads;
	struct keyed_spill keyed_spill;
	uint32_t lane_thread, first_thread;
	int64_t end_ns, sampled_ns, sample_count;
	uint32_t counter; /* the counter whose values are being written */
	double latest_value;
	bool has_counters, has_spans;
	struct buffer name;
};

static struct gecko *gecko_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct gecko, writer);
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct gecko *gecko = gecko_of(writer);

	gecko->lane_thread =
		lane->kind == LANE_TRACE || lane->kind == LANE_LOSS ? gecko->first_thread
		: lane->kind == LANE_COUNTER
			? process_info_of(gecko->threads.track_table, lane->thread)->first_thread
			: lane->thread;
}

static void put(struct writer *writer, const struct event *event)
{
	struct gecko *gecko = gecko_of(writer);
	enum gecko_table table = event->kind == EVENT_SAMPLE    ? GECKO_SAMPLES
				 : event->kind == EVENT_COUNTER ? GECKO_COUNTERS
								: GECKO_MARKERS;

	if (table == GECKO_SAMPLES && event->dur_ns) {
		gecko->sampled_ns += MIN(event->dur_ns, INT64_MAX - gecko->sampled_ns);
		gecko->sample_count += sample_repeats_of(gecko->threads.track_table, event).count;
	}
	keyed_spill_put(&gecko->keyed_spill, gecko_key(gecko->lane_thread, table),
			(struct str){ (const char *)event, event->size });
}

static void put_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	(void)rank;
	gecko_of(writer)->has_spans = true;
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		gecko_of(writer)->lane_thread = node->thread;
		put(writer, span_tree_event(tree, node));
	}
}

/* The viewer draws a "Memory" counter as the running sum of its rows, so the rows hold changes. */
static void write_counters(void *context, struct buffer *items)
{
	struct gecko *gecko = context;
	struct buffer *out = &gecko->threads.out_stream->buffer;
	struct str events = buffer_str(items);

	EACH_EVENT(event, events) {
		bool is_new = !gecko->has_counters || event->name != gecko->counter;

		if (is_new) {
			buffer_append_str(out, gecko->has_counters ? STR("]}},\n{\"name\":")
								   : STR("{\"name\":"));
			json_append_quoted(out, catalog_text(gecko->threads.track_table->catalog,
							     event->name));
			buffer_append_str(out, STR(",\"category\":\"Memory\",\"description\":"));
			json_append_quoted(out, catalog_text(gecko->threads.track_table->catalog,
							     event->name));
			buffer_append_str(
				out,
				STR(",\"samples\":{\"schema\":{\"time\":0,\"count\":1},\"data\":["));
			gecko->has_counters = true;
			gecko->counter = event->name;
			gecko->latest_value = 0;
		}
		buffer_append_str(out, is_new ? STR("[") : STR(",["));
		json_append_scaled(out, event->ts_ns - gecko->threads.start_ns, 6);
		buffer_append_str(out, STR(","));

		double change = event->value - gecko->latest_value;

		json_append_double(out, __builtin_isfinite(change) ? change : 0);
		buffer_append_str(out, STR("]"));
		gecko->latest_value = event->value;
		out_stream_flush_if_full(gecko->threads.out_stream);
	}
}

/* Leaves the "meta" object open. */
static void write_meta(struct gecko *gecko)
{
	struct buffer *out = &gecko->threads.out_stream->buffer;

	buffer_format(
		out,
		"\"libs\":[],\"pausedRanges\":[],\"meta\":{\"version\":%d,\"product\":\"traced\",\"stackwalk\":0,\"processType\":0,\"presymbolicated\":true,\"shutdownTime\":null,\"startTime\":",
		VERSION);
	json_append_scaled(out, gecko->threads.start_ns, 6);
	buffer_append_str(out, STR(",\"interval\":"));
	json_append_scaled(out,
			   gecko->sample_count ? MAX(gecko->sampled_ns / gecko->sample_count, 1)
					       : NS_PER_MS,
			   6);
}

/* Without `has_tables`, writes an empty main thread for the process. Returns whether the thread is
 * a main thread. */
static bool write_thread(struct gecko *gecko, uint32_t thread, bool has_tables)
{
	const struct track_table *track_table = gecko->threads.track_table;
	struct buffer *out = &gecko->threads.out_stream->buffer, *name = &gecko->name;
	int32_t pid = process_info_of(track_table, thread)->pid,
		tid = track_table->threads[thread].tid;

	name->len = 0;
	track_table_append_process_name(track_table,
					catalog_process_of(track_table->catalog, thread), name);
	buffer_format(
		out,
		"{\"pid\":%d,\"tid\":%d,\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null,",
		pid, has_tables ? tid : -pid - 1);
	if (name->len) {
		buffer_append_str(out, STR("\"processName\":"));
		json_append_quoted(out, buffer_str(name));
		buffer_append_str(out, STR(","));
	}
	name->len = 0;
	if (has_tables)
		track_table_append_thread_name(track_table, thread, name);
	if (!name->len)
		buffer_format(name, has_tables ? "tid %d" : MAIN_THREAD, tid);
	buffer_append_str(out, STR("\"name\":"));
	json_append_quoted(out, buffer_str(name));
	buffer_append_str(out, STR(","));
	gecko_write_tables(&gecko->threads, has_tables ? thread : UINT32_MAX);
	buffer_append_str(out, STR("}"));
	return str_is(buffer_str(name), MAIN_THREAD);
}

/* `next` links the threads of one process, from its first. */
static void write_process(struct gecko *gecko, uint32_t first, const uint32_t *next)
{
	struct buffer *out = &gecko->threads.out_stream->buffer;
	bool has_threads = false, has_main = false;
	uint32_t thread = first;

	buffer_append_str(out, STR("\n{\"processes\":[],"));
	write_meta(gecko);
	buffer_append_str(out, STR(",\"markerSchema\":[]},\"threads\":["));
	do {
		if (keyed_spill_has(&gecko->keyed_spill, gecko_key(thread, GECKO_MARKERS)) ||
		    keyed_spill_has(&gecko->keyed_spill, gecko_key(thread, GECKO_SAMPLES))) {
			buffer_append(out, ",", has_threads);
			has_main |= write_thread(gecko, thread, true);
			has_threads = true;
		}
	} while ((thread = next[thread]));
	if (!has_main) {
		buffer_append(out, ",", has_threads);
		write_thread(gecko, first, false);
	}
	buffer_append_str(out, STR("],\"counters\":["));
	gecko->has_counters = false;
	keyed_spill_replay(&gecko->keyed_spill, gecko_key(first, GECKO_COUNTERS), write_counters,
			   gecko);
	buffer_append_str(out, gecko->has_counters ? STR("]}}]}") : STR("]}"));
}

static void write_processes(struct gecko *gecko)
{
	const struct track_table *track_table = gecko->threads.track_table;
	uint32_t *next = must_alloc((track_table->thread_count + 1ul) * sizeof(*next));

	for (uint32_t i = track_table->thread_count; i-- > 1;) {
		uint32_t first = process_info_of(track_table, i)->first_thread;

		if (first != i) {
			next[i] = next[first];
			next[first] = i;
		}
	}
	/* The viewer refuses a profile with no thread, so this process is always written. */
	write_process(gecko, gecko->first_thread, next);
	for (uint32_t i = gecko->first_thread + 1; i < track_table->thread_count; i++) {
		if (process_info_of(track_table, i)->first_thread == i &&
		    process_info_of(track_table, i)->timed) {
			buffer_append_str(&gecko->threads.out_stream->buffer, STR(","));
			write_process(gecko, i, next);
		}
	}
	free(next);
}

static void write_categories_and_schema(struct gecko *gecko)
{
	static const char *const colours[] = { "blue",   "green",     "orange", "purple",
					       "yellow", "lightblue", "brown",  "magenta" };
	static const char *const span_keys[] = { SPAN_TRACE_ID_KEY, SPAN_SPAN_ID_KEY,
						 SPAN_PARENT_ID_KEY, GECKO_STATUS_KEY };
	const struct gecko_threads *threads = &gecko->threads;
	struct buffer *out = &threads->out_stream->buffer;

	buffer_append_str(
		out,
		STR(",\"categories\":[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]}"));
	for (size_t i = 0; i < threads->categories.count; i++) {
		buffer_format(out, ",{\"color\":\"%s\",\"subcategories\":[\"Other\"],\"name\":",
			      colours[i % COUNT_OF(colours)]);
		json_append_quoted(out, catalog_text(threads->track_table->catalog,
						     threads->categories.ids[i]));
		buffer_append_str(out, STR("}"));
		out_stream_flush_if_full(threads->out_stream);
	}
	buffer_append_str(
		out,
		STR("],\"markerSchema\":[{\"name\":\"traced\",\"display\":[\"marker-chart\",\"marker-table\"],\"data\":[{\"key\":\"traced\",\"label\":\"traced\",\"format\":\"string\"}"));
	for (size_t i = 0; gecko->has_spans && i < COUNT_OF(span_keys); i++)
		buffer_format(
			out,
			",{\"format\":\"string\",\"searchable\":true,\"key\":\"%s\",\"label\":\"%s\"}",
			span_keys[i], span_keys[i]);
	for (size_t i = 0; i < threads->arg_keys.count; i++) {
		struct str key =
			catalog_text(threads->track_table->catalog, threads->arg_keys.ids[i]);

		gecko->name.len = 0;
		buffer_append_str(&gecko->name, STR("args."));
		buffer_append_str(&gecko->name, key);
		buffer_append_str(out, STR(",{\"format\":\"string\",\"searchable\":true,\"key\":"));
		json_append_quoted(out, buffer_str(&gecko->name));
		buffer_append_str(out, STR(",\"label\":"));
		json_append_quoted(out, key);
		buffer_append_str(out, STR("}"));
		out_stream_flush_if_full(threads->out_stream);
	}
	buffer_append_str(out, STR("]}]"));
}

static void finish(struct writer *writer)
{
	struct gecko *gecko = gecko_of(writer);
	struct out_stream *out_stream = gecko->threads.out_stream;

	buffer_append_str(&out_stream->buffer, STR("{\"threads\":[],\"processes\":["));
	write_processes(gecko);
	buffer_append_str(&out_stream->buffer, STR("],\n"));
	write_meta(gecko);
	/* The viewer hides events at the very end, so the end time is padded. */
	buffer_append_str(&out_stream->buffer,
			  STR(",\"profilingStartTime\":0,\"profilingEndTime\":"));
	json_append_scaled(&out_stream->buffer,
			   MIN(gecko->end_ns, EVENT_MAX_NS - 2 * NS_PER_US) -
				   gecko->threads.start_ns + NS_PER_US,
			   6);
	write_categories_and_schema(gecko);
	buffer_append_str(&out_stream->buffer, STR("}}\n"));
	out_stream_fail(out_stream, keyed_spill_free(&gecko->keyed_spill));
	gecko_threads_free(&gecko->threads);
	buffer_free(&gecko->name);
	free(gecko);
}

struct writer *gecko_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = put,
		.close = writer_ignore_close,
		.point = put,
		.end_lane = writer_ignore_end,
		.trace = put_trace,
		.finish = finish,
	};
	struct gecko *gecko = must_alloc(sizeof(*gecko));
	int64_t start_ns;

	gecko->writer.ops = &ops;
	gecko->first_thread = track_table_span(context.track_table, &start_ns, &gecko->end_ns);
	gecko->keyed_spill.spill.scratch_dir = gecko->threads.stack_rows.scratch_dir =
		context.scratch_dir;
	gecko->threads.out_stream = context.out_stream;
	gecko->threads.track_table = context.track_table;
	gecko->threads.keyed_spill = &gecko->keyed_spill;
	gecko->threads.start_ns = start_ns;
	return heap_sums_wrap(&gecko->writer, context, HEAP_ALONE);
}
