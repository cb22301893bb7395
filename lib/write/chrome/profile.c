#include "lib/write/chrome/profile.h"

#include "lib/model/saved_span.h"
#include "lib/write/json_args.h"

#define CHUNK_BYTES (64 * KiB)
#define PROFILE_MEMBERS \
	",\"ph\":\"P\",\"cat\":\"disabled-by-default-v8.cpu_profiler\",\"id\":\"0x%x\",\"args\":{\"data\":{"

enum {
	ROOT_NODE = 1,
	IDLE_NODE
};

static void append_item(struct buffer *list, int64_t number, int decimals)
{
	buffer_append(list, ",", list->len > 0);
	json_append_scaled(list, number, decimals);
}

void chrome_append_node(struct buffer *list, uint32_t id, uint32_t parent, struct str name,
			struct str file, struct frame frame)
{
	buffer_append(list, ",", list->len > 0);
	buffer_append_str(list, STR("{\"id\":"));
	json_append_scaled(list, id, 0);
	if (parent) {
		buffer_append_str(list, STR(",\"parent\":"));
		json_append_scaled(list, parent, 0);
	}
	buffer_append_str(list, STR(",\"callFrame\":{\"functionName\":"));
	json_append_quoted(list, name);
	buffer_append_str(list, STR(",\"url\":"));
	json_append_quoted(list, file);
	buffer_append_str(list, STR(",\"scriptId\":"));
	json_append_scaled(list, frame.file, 0);
	buffer_append_str(list, STR(",\"lineNumber\":"));
	json_append_scaled(list, (int64_t)frame.line - 1, 0);
	buffer_append_str(list, STR(",\"columnNumber\":"));
	json_append_scaled(list, (int64_t)frame.column - 1, 0);
	buffer_append_str(list, STR("}}"));
}

static void define_node(struct call_nodes *nodes, uint32_t node, uint32_t caller, uint32_t id)
{
	struct chrome_profile *profile = CONTAINER_OF(nodes, struct chrome_profile, nodes);
	const struct catalog *catalog = profile->events->track_table->catalog;
	struct frame frame = catalog_frame(catalog, id);

	chrome_append_node(
		&profile->node_list, node + IDLE_NODE, caller ? caller + IDLE_NODE : ROOT_NODE,
		catalog_text(catalog, frame.name), catalog_text(catalog, frame.file), frame);
}

static void begin(struct chrome_profile *profile, const struct event *first)
{
	struct buffer *out =
		chrome_begin_event(profile->events, first->thread, STR("Profile"), first->ts_ns);

	buffer_format(out, PROFILE_MEMBERS "\"startTime\":", first->thread);
	json_append_scaled(out, first->ts_ns, 3);
	/* The format has neither weights nor gaps, so this member describes them to our reader. */
	buffer_format(out, ",\"traced\":{\"weighted\":%s,\"gapNode\":%d}}}",
		      profile->events->track_table->threads[first->thread].unit == UNIT_TICKS
			      ? "false"
			      : "true",
		      IDLE_NODE);
	profile->thread = first->thread;
	profile->latest_ns = profile->end_ns = first->ts_ns;
	profile->nodes.define = define_node;
	chrome_append_node(&profile->node_list, ROOT_NODE, 0, STR("(root)"), STR(""),
			   (struct frame){ 0 });
	chrome_append_node(&profile->node_list, IDLE_NODE, ROOT_NODE, STR("(idle)"), STR(""),
			   (struct frame){ 0 });
}

static void write_chunk(struct chrome_profile *profile)
{
	struct buffer *out = chrome_begin_event(profile->events, profile->thread,
						STR("ProfileChunk"), profile->latest_ns);

	buffer_format(out, PROFILE_MEMBERS "\"cpuProfile\":{\"nodes\":[%.*s],\"samples\":[%.*s]",
		      profile->thread, STR_ARG(buffer_str(&profile->node_list)),
		      STR_ARG(buffer_str(&profile->samples)));
	if (profile->sample_spans.len)
		buffer_format(out, ",\"spans\":[%.*s],\"sampleSpans\":[%.*s]",
			      STR_ARG(buffer_str(&profile->spans)),
			      STR_ARG(buffer_str(&profile->sample_spans)));
	buffer_format(out, "},\"timeDeltas\":[%.*s]}}", STR_ARG(buffer_str(&profile->deltas)));
	profile->node_list.len = profile->samples.len = profile->deltas.len = 0;
	profile->sample_count = profile->spans.len = profile->sample_spans.len = 0;
	map_free(&profile->place_of_span);
}

static void append_span(struct buffer *list, const struct event *sample)
{
	const struct span_context *span = span_context_of(sample);
	char digits[TRACE_ID_DIGITS];

	buffer_append(list, ",", list->len > 0);
	buffer_append_str(list, STR("{\"" SPAN_TRACE_ID_KEY "\":"));
	json_append_quoted(list, trace_id_text(sample, digits));
	if (span->span_id)
		json_append_span_id(list, STR(",\"" SPAN_SPAN_ID_KEY "\":"), span->span_id);
	if (span->flags & SPAN_NAMED_TRACE) {
		span_id_put(span_id_put(digits, span->trace_id.halves[0]),
			    span->trace_id.halves[1]);
		buffer_format(list, ",\"" SAVED_SPAN_TRACE_KEY "\":\"%.*s\"", TRACE_ID_DIGITS,
			      digits);
	}
	buffer_append_str(list, STR("}"));
}

static int64_t index_of_span(struct chrome_profile *profile, const struct event *sample)
{
	const struct span_context *span = span_context_of(sample);

	if (!span)
		return -1;

	uint64_t key = hash_pair(span->span_id, trace_id_hash(span->trace_id) + span->flags);

	if (map_add(&profile->place_of_span, key, profile->place_of_span.count + 1))
		append_span(&profile->spans, sample);
	return (int64_t)map_get(&profile->place_of_span, key) - 1;
}

static void append_unknown(struct buffer *list)
{
	buffer_append_str(list, list->len ? STR(",null") : STR("null"));
}

/* `sample` is NULL for a gap. */
static NOINLINE void add_sample_span(struct chrome_profile *profile, const struct event *sample)
{
	struct buffer *list = &profile->sample_spans;

	if (sample && sample_goes_by_time(sample)) {
		if (list->len)
			append_unknown(list);
		return;
	}
	for (size_t missing = list->len ? 0 : profile->sample_count; missing; missing--)
		append_unknown(list);
	append_item(list, sample ? index_of_span(profile, sample) : -1, 0);
}

static void add_tick(struct chrome_profile *profile, uint32_t node, int64_t ts_ns,
		     const struct event *sample)
{
	if (unlikely(profile->sample_spans.len || (sample && sample->flags & EVENT_HAS_FIELDS)))
		add_sample_span(profile, sample);
	profile->sample_count++;
	append_item(&profile->samples, node, 0);
	append_item(&profile->deltas, ts_ns - profile->latest_ns, 3);
	profile->latest_ns = ts_ns;
}

/* A sample lasts until the next one, so an idle sample is added where a gap follows. */
static void end_sample(struct chrome_profile *profile)
{
	if (profile->end_ns > profile->latest_ns)
		add_tick(profile, IDLE_NODE, profile->end_ns, NULL);
}

void chrome_profile_add(struct chrome_profile *profile, const struct event *sample)
{
	if (!profile->thread)
		begin(profile, sample);
	if (profile->node_list.len + profile->samples.len + profile->deltas.len +
		    profile->spans.len >=
	    CHUNK_BYTES)
		write_chunk(profile);
	if (sample->ts_ns > profile->end_ns)
		end_sample(profile);
	add_tick(profile, IDLE_NODE + call_nodes_leaf(&profile->nodes, event_stack(sample)),
		 sample->ts_ns, sample);
	profile->end_ns = event_end_ns(sample);
}

void chrome_profile_end(struct chrome_profile *profile)
{
	if (!profile->thread)
		return;
	end_sample(profile);
	write_chunk(profile);
	profile->thread = 0;
	call_nodes_free(&profile->nodes);
	buffer_free(&profile->node_list);
	buffer_free(&profile->samples);
	buffer_free(&profile->deltas);
	buffer_free(&profile->spans);
	buffer_free(&profile->sample_spans);
}
