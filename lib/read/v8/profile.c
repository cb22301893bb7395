#include "lib/read/v8/profile.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/read/v8/profile_nodes.h"
#include "lib/read/v8/sample_spans.h"

/* Beyond any real profile; hit counts are the one place where a few bytes make many samples. */
#ifndef MAX_COUNTED_HITS
#define MAX_COUNTED_HITS 10000000
#endif
/* The daemon holds all samples of one event at once, and each has a copy of its stack. */
#define MAX_LIVE_BYTES (12 * MiB)
#define MAX_TIME_NS (EVENT_MAX_NS / 2)

/* Where the parts lie, since they may come in any order. */
struct parts {
	const char *samples, *deltas, *timestamps;
	struct str start_time, end_time;
	size_t sample_count;
	struct buffer hits;
	struct sample_spans spans;
	bool is_old_form, has_nodes, fits;
};

static void read_own_members(struct v8_profile *profile, struct json_scanner *scanner)
{
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key) {
		if (str_is(key.raw, "gapNode")) {
			profile->gap_node = (uint64_t)json_take_integer(scanner, 0);
		} else {
			profile->is_weighted |=
				str_is(key.raw, "weighted") && json_peek(scanner) == 't';
			json_skip(scanner);
		}
	}
}

static void find_parts(struct v8_profile *profile, struct json_scanner *scanner,
		       struct document *document, struct parts *parts)
{
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key) {
		char first = json_peek(scanner);

		if (first == '{' && (str_is(key.raw, "data") || str_is(key.raw, "cpuProfile") ||
				     str_is(key.raw, "profile"))) {
			find_parts(profile, scanner, document, parts);
		} else if (first == '{' && str_is(key.raw, "traced")) {
			read_own_members(profile, scanner);
		} else if (first == '{' ? str_is(key.raw, "head")
					: first == '[' && str_is(key.raw, "nodes")) {
			parts->is_old_form = first == '{';
			parts->has_nodes = true;
			parts->fits &= v8_profile_read_nodes(&profile->nodes, scanner, document,
							     document ? &parts->hits : NULL) == 0;
		} else if (json_starts_number(first) &&
			   (str_is(key.raw, "startTime") || str_is(key.raw, "endTime"))) {
			*(str_is(key.raw, "endTime") ? &parts->end_time : &parts->start_time) =
				json_number(scanner).raw;
		} else if (first == '[' && str_is(key.raw, "samples")) {
			parts->samples = scanner->at;
			parts->sample_count = document_skip(document, scanner);
		} else {
			if (first != 'n' && str_is(key.raw, "spans"))
				parts->spans.spans_at = scanner->at;
			if (first != 'n' && str_is(key.raw, "sampleSpans"))
				parts->spans.indexes_at = scanner->at;
			if (first == '[' &&
			    (str_is(key.raw, "timeDeltas") || str_is(key.raw, "timestamps")))
				*(str_is(key.raw, "timeDeltas") ? &parts->deltas
								: &parts->timestamps) = scanner->at;
			document_skip(document, scanner);
		}
	}
}

static bool to_ns(struct str text, int scale, int64_t *ns)
{
	struct fixed_point time;

	if (!decimal_to_fixed_point(text, scale, &time) || llabs(time.whole) > MAX_TIME_NS)
		return false;
	*ns = fixed_point_round(time);
	return true;
}

static struct identity identity_of(struct catalog *catalog, struct lasting_identity id)
{
	return (struct identity){ .number = id.number,
				  .text = id.text ? catalog_add_text(catalog, str_of(id.text))
						  : 0 };
}

/* An `end_ns` before the sample means that its end is unknown. */
static void emit_pending(struct v8_profile *profile, int64_t end_ns)
{
	struct origin *origin = profile->nodes.origin;
	struct catalog *catalog = origin_catalog(origin);
	struct event sample = { .kind = EVENT_SAMPLE };
	struct buffer *stack = &origin->context->args;

	if (!profile->has_pending)
		return;
	profile->has_pending = false;
	if (profile->gap_node && profile->pending_node == profile->gap_node)
		return;

	enum call_role role = call_tree_stack(&profile->nodes, profile->pending_node, stack);

	origin->counts->reasons[REASON_UNKNOWN_NODE] += role == CALL_UNDEFINED;
	sample.thread = origin_thread(origin, identity_of(catalog, profile->pid),
				      identity_of(catalog, profile->tid));
	sample.ts_ns = origin_time(origin, profile->latest_ns);
	if (unlikely(profile->is_weighted)) {
		if (!profile->has_emitted_unit)
			origin_emit_unit(origin, sample.thread, UNIT_TIME);
		profile->has_emitted_unit = true;
		role = CALL_WORK;
	}
	/* An idle sample weighs nothing, so that it is a gap in a flame graph. */
	if (role != CALL_IDLE && end_ns >= profile->latest_ns)
		sample.dur_ns = end_ns - profile->latest_ns;
	else if (role != CALL_IDLE)
		sample.flags = EVENT_UNFINISHED;
	if (profile->counts_samples)
		origin_count_received(origin);
	sample.count = (uint8_t)(profile->counts_samples + profile->uncounted);
	profile->uncounted = 0;
	origin_emit(
		origin, sample, buffer_str(stack),
		profile->pending_fields.len
			? &(struct event_extras){ .fields = buffer_str(&profile->pending_fields) }
			: NULL);
	profile->emitted_bytes += sizeof(sample) + stack->len;
	origin_describe_process(origin);
	event_buffer_flush_if_full(origin->context->event_buffer);
}

/* Deltas can be negative. They are summed as they are, but no sample's time is earlier than that of
 * the sample before it. */
static void add_sample(struct v8_profile *profile, uint64_t node, int64_t ts_ns)
{
	if (profile->has_pending)
		ts_ns = MAX(ts_ns, profile->latest_ns);
	emit_pending(profile, ts_ns);
	profile->latest_ns = ts_ns;
	profile->pending_node = node;
	profile->pending_fields.len = 0;
	profile->has_pending = true;
}

#define TOO_LARGE \
	"the samples of this event take over 12 MiB, and the rest are left out; send fewer at a time"

static bool is_too_large(const struct v8_profile *profile)
{
	return profile->nodes.origin->context->live && profile->emitted_bytes > MAX_LIVE_BYTES;
}

/* With no times of their own, samples are spread over the profile. */
static int64_t even_step_ns(int64_t start_ns, int64_t end_ns, uint64_t count)
{
	return end_ns > start_ns && count ? (end_ns - start_ns) / (int64_t)count : NS_PER_MS;
}

static const char *read_samples(struct v8_profile *profile, struct parts *parts,
				const char *text_end, int64_t end_ns, struct document *document)
{
	struct json_scanner samples = json_scan(parts->samples, text_end);
	struct json_scanner times =
		json_scan(parts->timestamps ? parts->timestamps : parts->deltas, text_end);
	int64_t step_ns = even_step_ns(profile->clock_ns, end_ns, parts->sample_count);
	bool has_times = times.at, more_times = has_times && json_enter(&times, '[', ']');
	/* With bad spans the samples are still read, since later times build on theirs. */
	const char *problem = sample_spans_open(&parts->spans, profile->nodes.origin, text_end,
						parts->sample_count, document);

	if (!has_times)
		profile->clock_ns -= step_ns;
	JSON_EACH_ITEM(&samples) {
		struct json_number node = json_number(&samples);

		if (has_times && !more_times)
			return "the profile has more samples than times";
		if (samples.error || (has_times && !to_ns(json_number(&times).raw, 3, &step_ns)))
			return "a profile's samples and times must be numbers";
		more_times = has_times && json_continue(&times, ']');
		if (llabs(profile->clock_ns + step_ns) > MAX_TIME_NS && !parts->timestamps)
			return "the profile's times are out of range";
		profile->clock_ns = parts->timestamps ? step_ns : profile->clock_ns + step_ns;
		add_sample(profile, (uint64_t)node.integer, profile->clock_ns);
		if (parts->spans.is_open)
			buffer_append_str(&profile->pending_fields,
					  sample_spans_next(&parts->spans));
		if (is_too_large(profile))
			return TOO_LARGE;
		document_progress(document, samples.at);
	}
	return problem;
}

static const char *read_hits(struct v8_profile *profile, const struct buffer *hits, int64_t end_ns)
{
	const struct node_hits *first = (const struct node_hits *)hits->data,
			       *end = first + hits->len / sizeof(*first);
	uint64_t total = 0;

	for (const struct node_hits *hit = first; hit < end; hit++)
		if ((total += hit->count) > MAX_COUNTED_HITS)
			return "the profile has no samples, and more than ten million hits";

	int64_t step_ns = even_step_ns(profile->clock_ns, end_ns, total);

	for (const struct node_hits *hit = first; hit < end; hit++)
		for (uint64_t i = 0; i < hit->count; i++, profile->clock_ns += step_ns)
			add_sample(profile, hit->node, profile->clock_ns);
	return NULL;
}

static const char *read_parts(struct v8_profile *profile, struct parts *parts, const char *text_end,
			      struct document *document)
{
	int scale = parts->is_old_form ? 9 : 3;
	int64_t end_ns = INT64_MIN;
	const char *problem = NULL;

	if (parts->start_time.len && !profile->started &&
	    !to_ns(parts->start_time, scale, &profile->clock_ns))
		return "\"startTime\" is out of range";
	if (parts->end_time.len && !to_ns(parts->end_time, scale, &end_ns))
		return "\"endTime\" is out of range";
	profile->started = true;
	if (!parts->fits)
		return "the profile's call tree is too large to keep";
	if (document && !parts->has_nodes)
		return "the profile has no \"nodes\"";
	if (document && !parts->samples && !parts->hits.len &&
	    (!parts->start_time.len || parts->deltas))
		return "this is a tree with neither \"samples\" nor hit counts, so no CPU profile";
	if (parts->sample_count)
		problem = read_samples(profile, parts, text_end, end_ns, document);
	else if (parts->hits.len)
		problem = read_hits(profile, &parts->hits, end_ns);
	if (parts->end_time.len) {
		emit_pending(profile, end_ns);
		profile->ended = true;
	}
	return problem;
}

const char *v8_profile_read(struct v8_profile *profile, struct json_scanner *scanner,
			    struct document *document)
{
	struct parts parts = { .fits = true };

	profile->emitted_bytes = 0;
	find_parts(profile, scanner, document, &parts);

	const char *problem =
		scanner->error ? NULL : read_parts(profile, &parts, scanner->end, document);

	buffer_free(&parts.hits);
	sample_spans_free(&parts.spans);
	return problem;
}

void v8_profile_flush(struct v8_profile *profile)
{
	emit_pending(profile, INT64_MIN);
}

void v8_profile_free(struct v8_profile *profile)
{
	call_tree_free(&profile->nodes);
	buffer_free(&profile->pending_fields);
	free(profile->pid.text);
	free(profile->tid.text);
}
