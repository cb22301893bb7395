#include "daemon/terminal/overview_page.h"

#include "daemon/terminal/cause_rows.h"
#include "daemon/terminal/printing.h"
#include "daemon/terminal/request_rows.h"

#define MAX_DIFFERENCES 8
/* A cause sets the slow apart if it makes up this fraction of how much longer they take. */
#define TELLING_DIVISOR 20

static int64_t mean_ns(const struct overview *overview, const int64_t *sums_ns,
		       enum overview_group group)
{
	return sums_ns[group] / (int64_t)MAX(overview->group_counts[group], 1);
}

static bool has_both_groups(const struct overview *overview)
{
	return overview->group_counts[GROUP_SLOW] && overview->group_counts[GROUP_OTHERS];
}

static int64_t excess_ns(const struct overview *overview, const int64_t *sums_ns)
{
	return mean_ns(overview, sums_ns, GROUP_SLOW) - mean_ns(overview, sums_ns, GROUP_OTHERS);
}

/* Fills `found` with the causes that the slow have most in excess, and returns how many. */
static size_t find_telling(const struct overview *overview, const struct cause_sum **found)
{
	int64_t least_ns = MAX(excess_ns(overview, overview->group_ns) / TELLING_DIVISOR, 1);
	size_t count = 0;

	for (size_t i = 0; i < overview->cause_count; i++) {
		const struct cause_sum *sum = &overview->causes[i];
		int64_t ns = excess_ns(overview, sum->group_ns);
		size_t place = count;

		if (ns < least_ns)
			continue;
		for (; place && excess_ns(overview, found[place - 1]->group_ns) < ns; place--)
			found[place] = found[place - 1];
		found[place] = sum;
		count = MIN(count + 1, MAX_DIFFERENCES);
	}
	return count;
}

static void append_sums(struct buffer *out, const struct overview *overview)
{
	struct cause_view view = { .labeller = overview->labeller };
	int64_t rest_ns = overview->ns;
	size_t i = 0, count = 0;

	buffer_format(out, "%s request%s took %s in all\n\n", format_count(overview->count).text,
		      plural_s(overview->count), format_duration(overview->ns).text);
	for (; i < overview->cause_count &&
	       cause_is_worth_a_row(i, overview->causes[i].cause.ns, overview->ns);
	     i++) {
		const struct cause_sum *sum = &overview->causes[i];

		append_cause_columns(out, &sum->cause, overview->ns);
		append_cause(out, view, &sum->cause, STR(""));
		buffer_format(out, "\n%26sin %s request%s, and at most %s", "",
			      format_count(sum->requests).text, plural_s(sum->requests),
			      format_duration(sum->worst_ns).text);
		if (sum->worst_trace.len) {
			buffer_format(out, ", in trace ");
			append_short_trace(out, buffer_str(&sum->worst_trace));
		}
		buffer_format(out, "\n");
		rest_ns -= sum->cause.ns;
	}
	for (; i < overview->cause_count; i++)
		count += overview->causes[i].cause.ns > 0;
	append_smaller_causes(out, count, rest_ns, overview->ns);
}

static void append_differences(struct buffer *out, const struct overview *overview)
{
	const struct cause_sum *telling[MAX_DIFFERENCES + 1];
	size_t count = find_telling(overview, telling);
	uint64_t slow = overview->group_counts[GROUP_SLOW];

	buffer_format(out,
		      "\nThe %s slow request%s, of %s or more, against the other %s:\n\n%10s%10s\n",
		      format_count(slow).text, plural_s(slow),
		      format_duration(overview->least_slow_ns).text,
		      format_count(overview->group_counts[GROUP_OTHERS]).text, "SLOW", "OTHERS");
	for (size_t i = 0; i < count; i++) {
		append_duration_column(out, mean_ns(overview, telling[i]->group_ns, GROUP_SLOW));
		append_duration_column(out, mean_ns(overview, telling[i]->group_ns, GROUP_OTHERS));
		buffer_format(out, "  %s ", cause_kind_name(telling[i]->cause.key.kind));
		append_cause(out, (struct cause_view){ .labeller = overview->labeller },
			     &telling[i]->cause, STR(""));
		buffer_format(out, "\n");
	}
	for (size_t i = 0; i < MIN(overview->trait_count, MAX_DIFFERENCES); i++) {
		const struct trait *trait = &overview->traits[i];

		buffer_format(out, "%9.0f%%%9.0f%%  have ",
			      100 * overview_share(overview, trait, GROUP_SLOW),
			      100 * overview_share(overview, trait, GROUP_OTHERS));
		append_label(out, overview->labeller, trait->key);
		buffer_format(out, " = ");
		append_label(out, overview->labeller, trait->value);
		buffer_format(out, "\n");
	}
}

static void put_differences(struct json_object *report, const struct overview *overview)
{
	struct json_object *slow = json_put(report, "slow", json_object_new_object());
	const struct cause_sum *telling[MAX_DIFFERENCES + 1];
	size_t count = find_telling(overview, telling);

	json_put_count(slow, "count", overview->group_counts[GROUP_SLOW]);
	json_put_count(slow, "others", overview->group_counts[GROUP_OTHERS]);
	json_put(slow, "least_ns", json_object_new_int64(overview->least_slow_ns));

	struct json_object *causes = json_put(slow, "causes", json_object_new_array()),
			   *traits = json_put(slow, "attributes", json_object_new_array());

	for (size_t i = 0; i < count; i++) {
		struct json_object *row =
			cause_as_json(overview->labeller, &telling[i]->cause, STR(""));

		json_put(
			row, "ns",
			json_object_new_int64(mean_ns(overview, telling[i]->group_ns, GROUP_SLOW)));
		json_put(row, "others_ns",
			 json_object_new_int64(
				 mean_ns(overview, telling[i]->group_ns, GROUP_OTHERS)));
		json_object_array_add(causes, row);
	}
	for (const struct trait *trait = overview->traits;
	     trait < overview->traits + overview->trait_count; trait++) {
		struct json_object *row = json_add_row(traits);

		json_put_text(row, "key", labeller_text(overview->labeller, trait->key));
		json_put_text(row, "value", labeller_text(overview->labeller, trait->value));
		json_put_count(row, "count", trait->counts[GROUP_SLOW]);
		json_put_count(row, "others", trait->counts[GROUP_OTHERS]);
	}
}

static void print_as_json(const struct overview *overview)
{
	struct json_object *report = json_object_new_object();

	json_put_count(report, "count", overview->count);
	json_put(report, "dur_ns", json_object_new_int64(overview->ns));

	struct json_object *causes = json_put(report, "causes", json_object_new_array());

	for (size_t i = 0; i < overview->cause_count && overview->causes[i].cause.ns; i++) {
		const struct cause_sum *sum = &overview->causes[i];
		struct json_object *row = cause_as_json(overview->labeller, &sum->cause, STR(""));

		json_put_count(row, "requests", sum->requests);
		json_put(row, "worst_ns", json_object_new_int64(sum->worst_ns));
		if (sum->worst_trace.len)
			json_put_text(row, "worst_trace", buffer_str(&sum->worst_trace));
		json_object_array_add(causes, row);
	}
	if (has_both_groups(overview))
		put_differences(report, overview);
	print_json(report);
}

void print_overview(const struct overview *overview, bool is_json)
{
	struct buffer page = { 0 };

	if (is_json) {
		print_as_json(overview);
		return;
	}
	append_sums(&page, overview);
	if (has_both_groups(overview))
		append_differences(&page, overview);
	else
		buffer_format(&page, "\nNo request stands out as slower than the others.\n");
	print_page(&page);
}
