#include "daemon/terminal/why_page.h"

#include "daemon/base/clock.h"
#include "daemon/terminal/cause_rows.h"
#include "daemon/terminal/printing.h"
#include "daemon/terminal/request_rows.h"
#include "daemon/terminal/waterfall.h"

/* A cause below this fraction of the time is not worth a note. */
#define NOTED_DIVISOR 10

static struct cause_view view_of(const struct request *request)
{
	struct span_label label = request->spans[request->root].label;

	return (struct cause_view){ request->labeller, label.service, label.pattern, label.host };
}

static void note_missing_samples(struct buffer *notes, const struct explanation *explanation,
				 int64_t dur_ns)
{
	const struct causes *causes = &explanation->causes;

	for (const struct cause *cause = causes->items;
	     cause < causes->items + causes->count && cause->ns >= dur_ns / NOTED_DIVISOR; cause++)
		if (cause->key.kind == CAUSE_UNKNOWN) {
			buffer_format(notes, "There are no samples");
			if (cause->key.service) {
				buffer_format(notes, " from ");
				append_label(notes, explanation->request.labeller,
					     cause->key.service);
			}
			append_host(notes, explanation->request.labeller, cause->host);
			buffer_format(notes,
				      ", so a span's own time may be CPU, garbage collection, "
				      "other requests or a wait that has no span.\n");
			return;
		}
}

static void note_span(struct buffer *notes, const struct request *request, uint32_t index)
{
	struct span_label label = request->spans[index].label;

	append_label(notes, request->labeller, label.name);
	if (label.service) {
		buffer_format(notes, " in ");
		append_label(notes, request->labeller, label.service);
	}
	append_host(notes, request->labeller, label.host);
}

static void note_orphans(struct buffer *notes, const struct request *request)
{
	const struct span_tree *tree = &request->tree;
	const struct span_node *root = &tree->nodes[request->root];
	uint64_t count = 0;

	for (uint32_t i = 0; i < tree->count; i = tree->nodes[i].after)
		count += tree->nodes[i].is_orphan &&
			 !(i <= request->root && request->root < tree->nodes[i].after) &&
			 tree->nodes[i].start_ns < root->end_ns &&
			 tree->nodes[i].end_ns > root->start_ns;
	if (count)
		buffer_format(
			notes,
			"%s other span%s of the trace at that time ha%s no known parent, and %s left out.\n",
			format_count(count).text, plural_s(count), count == 1 ? "s" : "ve",
			count == 1 ? "is" : "are");
}

/* What the causes do not say, or cannot be sure of: one sentence a line. */
static void append_notes(struct buffer *notes, const struct explanation *explanation,
			 int64_t dur_ns)
{
	const struct request *request = &explanation->request;
	const struct request_span *root = &request->spans[request->root];
	int64_t shift_ns = request->spans[request->most_shifted].shift_ns;

	if (root->is_open)
		buffer_format(notes, "It has not ended, so this is its time so far.\n");
	note_missing_samples(notes, explanation, dur_ns);
	if (explanation->has_timed_samples)
		buffer_format(notes,
			      "The samples name no span, so they are matched by time and may "
			      "be another request's.\n");
	if (shift_ns) {
		buffer_format(notes, "The clocks differ: ");
		note_span(notes, request, request->most_shifted);
		buffer_format(notes, " is moved %s %s to fit its caller.\n",
			      format_duration(llabs(shift_ns)).text,
			      shift_ns > 0 ? "later" : "earlier");
	}
	if (explanation->left_running != SPAN_NO_NODE) {
		note_span(notes, request, explanation->left_running);
		buffer_format(notes, " went on for %s after the request ended.\n",
			      format_duration(request->spans[explanation->left_running].end_ns -
					      root->end_ns)
				      .text);
	}
	note_orphans(notes, request);
	if (request->left_out)
		buffer_format(
			notes,
			"The trace is too large: its %s shortest spans and waits are left out.\n",
			format_count(request->left_out).text);
}

/* The collector's pauses within a hold are not what the request queued behind. */
static const struct cause *queued_behind(const struct explanation *explanation)
{
	const struct causes *queued = &explanation->queued;

	for (size_t i = 0; i < queued->count; i++)
		if (queued->items[i].key.kind == CAUSE_BLOCKED)
			return &queued->items[i];
	return queued->count ? queued->items : NULL;
}

static void append_heading(struct buffer *out, const struct request *request,
			   const struct summary_request *row)
{
	note_span(out, request, request->root);
	buffer_format(out, " took %s at ", format_duration(row->dur_ns).text);
	append_start(out, row->start_ns, start_needs_date(row->start_ns, clock_ns(CLOCK_REALTIME)));
	buffer_format(out, "%s", row->is_error ? ", and failed" : "");
	if (row->trace.len) {
		buffer_format(out, " (trace ");
		append_short_trace(out, row->trace);
		buffer_format(out, ")");
	}
	buffer_format(out, "\n\n");
}

static void print_as_text(const struct explanation *explanation, const struct summary_request *row,
			  struct str notes)
{
	const struct causes *causes = &explanation->causes;
	const struct cause *behind = queued_behind(explanation);
	struct cause_view view = view_of(&explanation->request);
	struct buffer page = { 0 };
	int64_t rest_ns = row->dur_ns;
	size_t i = 0;

	append_heading(&page, &explanation->request, row);
	for (; i < causes->count && cause_is_worth_a_row(i, causes->items[i].ns, row->dur_ns);
	     i++) {
		append_cause_columns(&page, &causes->items[i], row->dur_ns);
		append_cause(&page, view, &causes->items[i],
			     culprit_of(explanation, &causes->items[i]));
		buffer_format(&page, "\n");
		rest_ns -= causes->items[i].ns;
	}
	append_smaller_causes(&page, causes->count - i, rest_ns, row->dur_ns);
	if (behind) {
		buffer_format(&page, "\nBefore that it may have queued for up to %s, %s",
			      format_duration(explanation->queued_ns).text,
			      behind->key.kind == CAUSE_BLOCKED ? "blocked " : "with the thread ");
		append_cause(&page, view, behind, culprit_of(explanation, behind));
		buffer_format(&page, "\n");
	}
	buffer_format(&page, "\n");
	append_waterfall(&page, &explanation->request);
	buffer_format(&page, "%s%.*s", notes.len ? "\n" : "", STR_ARG(notes));
	print_page(&page);
}

static void print_as_json(const struct explanation *explanation, const struct summary_request *row,
			  struct str notes)
{
	const struct labeller *labeller = explanation->request.labeller;
	const struct cause *behind = queued_behind(explanation);
	struct json_object *report = request_as_json(row),
			   *causes = json_put(report, "causes", json_object_new_array());

	for (size_t i = 0; i < explanation->causes.count; i++) {
		const struct cause *cause = &explanation->causes.items[i];

		json_object_array_add(
			causes, cause_as_json(labeller, cause, culprit_of(explanation, cause)));
	}
	if (behind) {
		struct json_object *queued =
			json_put(report, "queued",
				 cause_as_json(labeller, behind, culprit_of(explanation, behind)));

		json_object_object_del(queued, "ns");
		json_put(queued, "up_to_ns", json_object_new_int64(explanation->queued_ns));
	}

	struct json_object *list =
		notes.len ? json_put(report, "notes", json_object_new_array()) : NULL;

	while (notes.len) {
		struct str note = str_take_until(&notes, '\n');

		json_object_array_add(list, json_object_new_string_len(note.data, (int)note.len));
	}
	print_json(report);
}

void print_explanation(const struct explanation *explanation, const struct summary_request *request,
		       bool is_json)
{
	struct buffer notes = { 0 };

	append_notes(&notes, explanation, request->dur_ns);
	(is_json ? print_as_json : print_as_text)(explanation, request, buffer_str(&notes));
	buffer_free(&notes);
}
