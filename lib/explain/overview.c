#include "lib/explain/overview.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "lib/base/arithmetic.h"
#include "lib/model/args.h"
#include "lib/report/proportions.h"
#include "lib/rules/resource.h"
#include "lib/search/summary_histogram.h"

/* An attribute with more values is an id of some kind. */
#define MAX_VALUES_PER_KEY 1000
#define MAX_SPANS_AS_TRAITS 200
/* A slow request takes at least this many times the median. */
#define MIN_SLOW_RATIO 2
#define MIN_SHARE_DIFFERENCE 0.2

/* In the scratch file, its causes and then its traits follow it. */
struct record {
	int64_t dur_ns;
	uint32_t cause_count, trait_count;
	bool is_match;
};

struct recorded_cause {
	uint64_t index;
	int64_t ns;
};

static uint64_t index_of_cause(struct overview *overview, struct cause cause)
{
	cause.key.by_trace = cause.running = cause.requests = cause.calls = 0;
	cause.functions[1].frame = 0;
	/* Other work is one cause, whichever requests it holds up. */
	if (cause.key.kind == CAUSE_BLOCKED)
		cause.key.pattern = cause.key.callee = cause.span = cause.is_call = 0;

	uint64_t key = hash_str(STR_OF_VALUE(cause.key),
				(uint64_t)cause.by << 32 | cause.functions[0].frame);

	if (overview->cause_count >= OVERVIEW_MAX_CAUSES &&
	    !map_get(&overview->index_of_cause, key)) {
		cause = (struct cause){ .key.kind = cause.key.kind };
		key = cause.key.kind;
	}
	if (map_add(&overview->index_of_cause, key, overview->cause_count + 1)) {
		ARRAY_RESERVE(overview->causes, overview->cause_capacity,
			      overview->cause_count + 1);
		cause.ns = 0;
		overview->causes[overview->cause_count++].cause = cause;
	}

	uint64_t index = map_get(&overview->index_of_cause, key) - 1;
	struct cause *sum = &overview->causes[index].cause;

	sum->span = sum->span == cause.span ? sum->span : sum->key.pattern;
	return index;
}

static void add_to_sum(struct overview *overview, struct cause_sum *sum, const struct cause *cause,
		       struct str trace)
{
	int64_t ns = cause->ns;

	cause_add_host(&sum->cause, cause->host);
	sum->cause.ns = saturating_sum(sum->cause.ns, ns);
	sum->requests += sum->last_request != overview->count;
	sum->last_request = overview->count;
	if (ns > sum->worst_ns) {
		sum->worst_ns = ns;
		sum->worst_trace.len = 0;
		buffer_append_str(&sum->worst_trace, trace);
	}
}

/* Neither text may point into the labeller. */
static void add_trait(struct overview *overview, struct str key, struct str value)
{
	uint64_t key_hash = hash_str(key, 0), hash = hash_str(value, key_hash);
	uint64_t found = map_get(&overview->index_of_trait, hash);

	if (!found) {
		uint64_t values = map_get(&overview->values_of_key, key_hash);

		if (values >= MAX_VALUES_PER_KEY || overview->trait_count >= OVERVIEW_MAX_TRAITS)
			return;
		map_set(&overview->values_of_key, key_hash, values + 1);
		ARRAY_RESERVE(overview->traits, overview->trait_capacity,
			      overview->trait_count + 1);
		overview->traits[overview->trait_count].key = labeller_add(overview->labeller, key);
		overview->traits[overview->trait_count].value =
			labeller_add(overview->labeller, value);
		found = ++overview->trait_count;
		map_set(&overview->index_of_trait, hash, found);
	}

	uint32_t index = (uint32_t)found - 1;

	for (size_t at = 0; at < overview->found.len; at += sizeof(index))
		if (load_u32(overview->found.data + at) == index)
			return;
	buffer_append(&overview->found, &index, sizeof(index));
}

static void add_label(struct overview *overview, const char *key, uint32_t label)
{
	overview->args.len = 0;
	buffer_append_str(&overview->args, labeller_text(overview->labeller, label));
	add_trait(overview, str_of(key), buffer_str(&overview->args));
}

static bool is_id_key(struct str key)
{
	return str_is(key, SPAN_TRACE_ID_KEY) || str_is(key, SPAN_SPAN_ID_KEY) ||
	       str_is(key, SPAN_PARENT_ID_KEY) || str_is(key, "error");
}

static void add_args(struct overview *overview, const struct catalog *catalog, struct str args)
{
	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(catalog, &at);
		struct str key = catalog_text(catalog, arg.key);
		char digits[24];

		if (arg.type == ARG_INTEGER)
			arg.text =
				(struct str){ digits, (size_t)snprintf(digits, sizeof(digits),
								       "%" PRId64, arg.integer) };
		else if (arg.type == ARG_TRUE || arg.type == ARG_FALSE)
			arg.text = str_of(arg.type == ARG_TRUE ? "true" : "false");
		if (arg.text.len && !arg_has_entries(arg.type) && !is_id_key(key))
			add_trait(overview, key, arg.text);
	}
}

/* The attributes that tell one instance or release from another. */
static void add_resource(struct overview *overview, struct catalog *catalog,
			 const struct event *span)
{
	static const char *const keys[] = { "host.name",    "service.version",
					    "k8s.pod.name", "cloud.availability_zone",
					    "cloud.region", "service.instance.id" };
	uint32_t resource = event_field_find_text(event_fields(span), EVENT_FIELD_RESOURCE);

	for (size_t i = 0; i < COUNT_OF(keys) && overview->count <= 1; i++)
		catalog_add_own_text(catalog, str_of(keys[i]));
	if (!resource)
		return;
	overview->args.len = 0;
	resource_append_attributes(&overview->args, catalog, resource);
	add_args(overview, catalog, buffer_str(&overview->args));
}

static void find_traits(struct overview *overview, struct request *request)
{
	struct catalog *catalog = request->activity->catalog;
	const struct span_node *root = &request->tree.nodes[request->root];
	const struct request_span *span = &request->spans[request->root];
	const struct event *event = span_tree_event(&request->tree, root);

	overview->found.len = 0;
	add_label(overview, "name", span->label.pattern);
	add_label(overview, "service", span->label.service);
	if (span->label.host)
		add_label(overview, "host", span->label.host);
	overview->args.len = 0;
	track_table_append_process_title(overview->labeller->services.track_table, root->process,
					 &overview->args);
	add_trait(overview, STR("process"), buffer_str(&overview->args));
	if (span->is_error)
		add_trait(overview, STR("error"), STR("true"));
	add_args(overview, catalog, event_args(event));
	add_resource(overview, catalog, event);
	for (uint32_t i = request->root + 1;
	     i < MIN(root->after, request->root + MAX_SPANS_AS_TRAITS); i++) {
		struct span_label label = request->spans[i].label;

		if (label.pattern != span->label.pattern)
			add_label(overview, "span", label.pattern);
		if (label.host && request->spans[i].entry == i)
			add_label(overview, "host", label.host);
	}
}

void overview_add(struct overview *overview, struct explanation *explanation,
		  const struct summary_request *request, bool is_match)
{
	const struct causes *causes = &explanation->causes;
	struct buffer *out = &overview->records.recent;

	overview->count += is_match;
	if (is_match) {
		overview->ns = saturating_sum(overview->ns, request->dur_ns);
		if (!overview->histogram)
			overview->histogram = must_alloc(HISTOGRAM_BUCKETS * sizeof(uint64_t));
		overview->histogram[histogram_bucket(request->dur_ns)]++;
	}
	find_traits(overview, &explanation->request);

	struct record record = { request->dur_ns, (uint32_t)causes->count,
				 (uint32_t)(overview->found.len / sizeof(uint32_t)), is_match };

	buffer_append(out, &record, sizeof(record));
	for (const struct cause *cause = causes->items; cause < causes->items + causes->count;
	     cause++) {
		struct recorded_cause recorded = { index_of_cause(overview, *cause), cause->ns };

		if (is_match)
			add_to_sum(overview, &overview->causes[recorded.index], cause,
				   request->trace);
		buffer_append(out, &recorded, sizeof(recorded));
	}
	buffer_append_str(out, buffer_str(&overview->found));
	spill_flush_if_full(&overview->records);
}

/* Otsu's method on the logarithms: the split that leaves the two groups furthest apart. Returns the
 * first bucket of the slow, or HISTOGRAM_BUCKETS. */
static uint32_t find_first_slow_bucket(const struct overview *overview)
{
	double total = (double)overview->count, sum = 0, below = 0, sum_below = 0, best = 0;
	uint32_t found = HISTOGRAM_BUCKETS;
	int64_t median_ns = INT64_MAX;

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		sum += (double)overview->histogram[i] * log1p((double)histogram_bucket_ns(i));
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		double count = (double)overview->histogram[i];
		int64_t ns = histogram_bucket_ns(i);

		if (!overview->histogram[i])
			continue;
		if (ns / MIN_SLOW_RATIO >= median_ns) {
			double gap = (sum - sum_below) / (total - below) - sum_below / below;
			double score = below * (total - below) * gap * gap;

			found = score > best ? i : found;
			best = MAX(best, score);
		}
		below += count;
		sum_below += count * log1p((double)ns);
		if (2 * below >= total)
			median_ns = MIN(median_ns, ns);
	}
	return found;
}

struct grouping {
	struct overview *overview;
	uint32_t first_slow_bucket;
};

static void count_records(void *context, struct buffer *records)
{
	const struct grouping *grouping = context;
	struct overview *overview = grouping->overview;

	for (const char *at = records->data; at < records->data + records->len;) {
		struct record record;
		struct recorded_cause cause;

		memcpy(&record, at, sizeof(record));
		at += sizeof(record);

		bool is_slow = overview->matches_are_slow ? record.is_match
							  : histogram_bucket(record.dur_ns) >=
								    grouping->first_slow_bucket;

		overview->group_counts[is_slow]++;
		overview->group_ns[is_slow] =
			saturating_sum(overview->group_ns[is_slow], record.dur_ns);
		if (is_slow)
			overview->least_slow_ns = MIN(overview->least_slow_ns, record.dur_ns);
		for (; record.cause_count--; at += sizeof(cause)) {
			memcpy(&cause, at, sizeof(cause));

			int64_t *ns = &overview->causes[cause.index].group_ns[is_slow];

			*ns = saturating_sum(*ns, cause.ns);
		}
		for (; record.trait_count--; at += sizeof(uint32_t))
			overview->traits[load_u32(at)].counts[is_slow]++;
	}
}

static double difference_of(const struct overview *overview, const struct trait *trait)
{
	return overview_share(overview, trait, GROUP_SLOW) -
	       overview_share(overview, trait, GROUP_OTHERS);
}

static int compare_traits(const void *first, const void *second, void *overview)
{
	const struct trait *a = first, *b = second;
	int order = DESCENDING(difference_of(overview, a), difference_of(overview, b));

	return order              ? order
	       : a->key != b->key ? ASCENDING(a->key, b->key)
				  : ASCENDING(a->value, b->value);
}

static int compare_sums(const void *first, const void *second)
{
	const struct cause_sum *a = first, *b = second;

	return DESCENDING(a->cause.ns, b->cause.ns);
}

static struct proportion proportion_of(const struct overview *overview, const struct trait *trait,
				       enum overview_group group)
{
	return (struct proportion){ (double)trait->counts[group],
				    (double)overview->group_counts[group] };
}

int overview_finish(struct overview *overview)
{
	if (!overview->count)
		return 0;

	struct grouping grouping = { overview, find_first_slow_bucket(overview) };
	size_t kept = 0;

	overview->least_slow_ns = INT64_MAX;

	int err = spill_replay(&overview->records, count_records, &grouping);

	for (const struct trait *trait = overview->traits;
	     trait < overview->traits + overview->trait_count; trait++)
		if (difference_of(overview, trait) >= MIN_SHARE_DIFFERENCE &&
		    proportion_exceeds(proportion_of(overview, trait, GROUP_SLOW),
				       proportion_of(overview, trait, GROUP_OTHERS)))
			overview->traits[kept++] = *trait;
	overview->trait_count = kept;
	qsort_r(overview->traits, kept, sizeof(*overview->traits), compare_traits, overview);
	if (overview->cause_count)
		qsort(overview->causes, overview->cause_count, sizeof(*overview->causes),
		      compare_sums);
	return err;
}

void overview_free(struct overview *overview)
{
	spill_replay(&overview->records, NULL, NULL);
	for (size_t i = 0; i < overview->cause_count; i++)
		buffer_free(&overview->causes[i].worst_trace);
	free(overview->causes);
	free(overview->traits);
	free(overview->histogram);
	map_free(&overview->index_of_cause);
	map_free(&overview->index_of_trait);
	map_free(&overview->values_of_key);
	buffer_free(&overview->found);
	buffer_free(&overview->args);
}
