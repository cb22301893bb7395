#include "daemon/terminal/cause_rows.h"

#include <limits.h>
#include <unistd.h>

#include "daemon/terminal/printing.h"
#include "daemon/terminal/request_rows.h"
#include "lib/base/units.h"
#include "lib/write/format.h"

#define MAX_ROWS 10
/* A cause below this fraction of the time is not worth a row. */
#define SHOWN_DIVISOR 100
/* A further function is named if it has at least this fraction of the first one's time. */
#define NAMED_FUNCTION_DIVISOR 3
/* Less is a single sample. */
#define MIN_NAMED_FUNCTION_NS (20 * NS_PER_MS)

static const struct catalog *catalog_of(const struct labeller *labeller)
{
	return labeller->services.track_table->catalog;
}

void append_label(struct buffer *out, const struct labeller *labeller, uint32_t label)
{
	append_span_name(out, labeller_text(labeller, label), false);
}

static void append_after(struct buffer *out, const char *words, struct cause_view view,
			 uint32_t label)
{
	if (label) {
		buffer_format(out, "%s", words);
		append_label(out, view.labeller, label);
	}
}

void append_host(struct buffer *out, const struct labeller *labeller, uint32_t host)
{
	append_after(out, " on ", (struct cause_view){ .labeller = labeller }, host);
}

static struct str name_of(const struct catalog *catalog, struct frame frame)
{
	return frame.name ? catalog_text(catalog, frame.name) : STR(UNNAMED_FUNCTION);
}

static void append_function(struct buffer *out, const struct catalog *catalog, uint32_t number)
{
	struct frame frame = catalog_frame(catalog, number);
	struct str shown = catalog_text(catalog, frame.file);
	char here[PATH_MAX];

	append_span_name(out, name_of(catalog, frame), false);
	if (getcwd(here, sizeof(here)) && str_starts_with(shown, here) &&
	    shown.len > strlen(here) && shown.data[strlen(here)] == '/')
		shown = str_after(shown, strlen(here) + 1);
	if (shown.len) {
		buffer_format(out, ", ");
		append_span_name(out, shown, false);
	}
	if (shown.len && frame.line)
		buffer_format(out, ":%u", frame.line);
}

static void append_functions(struct buffer *out, struct cause_view view, const struct cause *cause,
			     const char *words)
{
	const struct cause_function *first = cause->functions;

	for (const struct cause_function *function = first;
	     function < first + CAUSE_MAX_FUNCTIONS && function->frame &&
	     (function == first ||
	      function->ns >= MAX(first->ns / NAMED_FUNCTION_DIVISOR, MIN_NAMED_FUNCTION_NS));
	     function++) {
		buffer_format(out, "%s", function == first ? words : ", and ");
		append_function(out, catalog_of(view.labeller), function->frame);
	}
}

static bool is_of_request(struct cause_view view, const struct cause *cause)
{
	return !cause->is_call && cause->key.service == view.service &&
	       cause->key.pattern == view.pattern;
}

/* Names the service and the host, unless both are the request's. */
static void append_place(struct buffer *out, struct cause_view view, const struct cause *cause)
{
	if (cause->key.service == view.service && (!cause->host || cause->host == view.host))
		return;
	append_after(out, ", in ", view, cause->key.service);
	append_host(out, view.labeller, cause->host);
}

static void append_calls(struct buffer *out, struct cause_view view, const struct cause *cause,
			 bool is_counted)
{
	if (is_counted && cause->calls > 1)
		buffer_format(out, "%s calls %sof ", format_count(cause->calls).text,
			      cause->key.kind >= CAUSE_WAIT ? "in a row " : "");
	append_label(out, view.labeller, cause->span);
	append_place(out, view, cause);
}

/* Says in which span it was, unless that is the request itself. */
static void append_where(struct buffer *out, struct cause_view view, const struct cause *cause)
{
	if (!cause->span)
		append_place(out, (struct cause_view){ .labeller = view.labeller }, cause);
	if (is_of_request(view, cause) || !cause->span)
		return;
	buffer_format(out, ", during ");
	append_calls(out, view, cause, !cause->key.target);
}

static void append_awaited(struct buffer *out, struct cause_view view, const struct cause *cause)
{
	static const char *const words[][2] = {
		{ "timer", "a timer" },
		{ "file", "a file" },
		{ "socket", "a socket" },
		{ "caller", "the caller to send or read" },
		{ "dns", "a DNS lookup" },
		{ "immediate", "the event loop's next turn" },
		{ "process", "a child process" },
		{ "worker", "a worker" },
		{ "threadpool", "the thread pool" },
	};
	struct str on = labeller_text(view.labeller, cause->key.on);

	if (cause->key.target) {
		append_after(out,
			     str_is(on, "socket") ? "the server at "
			     : str_is(on, "file") ? "the file "
						  : "",
			     view, cause->key.target);
		/* One file is read in many steps. */
		if (cause->calls > 1 && !str_is(on, "file"))
			buffer_format(out, ", %s times in a row", format_count(cause->calls).text);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (str_is(on, words[i][0])) {
			buffer_format(out, "%s", words[i][1]);
			return;
		}
	append_label(out, view.labeller, cause->key.on);
}

static void append_wait(struct buffer *out, struct cause_view view, const struct cause *cause)
{
	buffer_format(out, "for ");
	if (cause->key.on && (cause->key.target || is_of_request(view, cause) || !cause->is_call)) {
		append_awaited(out, view, cause);
		append_where(out, view, cause);
	} else if (cause->is_call || cause->key.target) {
		append_calls(out, view, cause, true);
		append_after(out, ", at ", view, cause->key.target);
		append_after(out, ": ", view, cause->key.query);
		if (cause->key.on) {
			buffer_format(out, ", which waited for ");
			append_awaited(out, view, cause);
		}
	} else {
		buffer_format(out, "something that has no span");
		append_where(out, view, cause);
	}
}

static void append_culprit(struct buffer *out, struct cause_view view, const struct cause *cause,
			   struct str culprit)
{
	if (cause->by)
		append_label(out, view.labeller, cause->by);
	else if (cause->requests > 1)
		buffer_format(out, "%s other requests", format_count(cause->requests).text);
	else
		buffer_format(out, culprit.len || cause->requests ? "another request"
				   : cause->key.by_no_request     ? "work outside any request"
								  : "other work");
	if (culprit.len) {
		buffer_format(out, " (");
		append_short_trace(out, culprit);
		buffer_format(out, ")");
	}
}

static void append_allocation(struct buffer *out, struct cause_view view, const struct cause *cause)
{
	struct allocation allocation = cause->allocation;

	if (!allocation.frame)
		return;
	buffer_format(out, "; around then %s of %s was allocated by ",
		      format_size(allocation.bytes).text, format_size(allocation.all_bytes).text);
	append_function(out, catalog_of(view.labeller), allocation.frame);
}

void append_cause(struct buffer *out, struct cause_view view, const struct cause *cause,
		  struct str culprit)
{
	bool has_function = cause->functions[0].frame;

	switch ((enum cause_kind)cause->key.kind) {
	case CAUSE_CPU:
		append_functions(out, view, cause, "in ");
		buffer_format(out, has_function ? "" : "with no sample to name the function");
		break;
	case CAUSE_GC:
		buffer_format(out, "collecting garbage");
		if (culprit.len || cause->by || cause->key.by_no_request) {
			buffer_format(out, " for ");
			append_culprit(out, view, cause, culprit);
		}
		append_functions(out, view, cause, ", set off by ");
		break;
	case CAUSE_BLOCKED:
		buffer_format(out, "by ");
		append_culprit(out, view, cause, culprit);
		append_functions(out, view, cause, " in ");
		break;
	case CAUSE_WAIT:
		append_wait(out, view, cause);
		break;
	case CAUSE_UNKNOWN:
		buffer_format(out, "in the own time of ");
		append_calls(out, view, cause, true);
		break;
	}
	if (cause->key.kind < CAUSE_WAIT)
		append_where(out, view, cause);
	append_allocation(out, view, cause);
	append_after(out, "; still under way was ", view, cause->running);
}

static void append_columns(struct buffer *out, int64_t ns, int64_t whole_ns, const char *kind)
{
	append_duration_column(out, ns);
	buffer_format(out, " %3.0f%%  %-7s  ", 100 * (double)ns / (double)MAX(whole_ns, 1), kind);
}

void append_cause_columns(struct buffer *out, const struct cause *cause, int64_t whole_ns)
{
	append_columns(out, cause->ns, whole_ns, cause_kind_name(cause->key.kind));
}

bool cause_is_worth_a_row(size_t index, int64_t ns, int64_t whole_ns)
{
	return ns > 0 && (!index || (index < MAX_ROWS && ns >= whole_ns / SHOWN_DIVISOR));
}

void append_smaller_causes(struct buffer *out, size_t count, int64_t ns, int64_t whole_ns)
{
	if (!cause_is_worth_a_row(1, ns, whole_ns))
		return;
	append_columns(out, ns, whole_ns, "");
	buffer_format(out, "in %s smaller cause%s\n", format_count(count).text, plural_s(count));
}

static void put_label(struct json_object *object, const char *key, const struct labeller *labeller,
		      uint32_t label)
{
	if (label)
		json_put_text(object, key, labeller_text(labeller, label));
}

static void put_function(struct json_object *object, const struct catalog *catalog, uint32_t number)
{
	struct frame frame = catalog_frame(catalog, number);

	json_put_text(object, "function", name_of(catalog, frame));
	if (frame.file)
		json_put_text(object, "file", catalog_text(catalog, frame.file));
	if (frame.line)
		json_put_count(object, "line", frame.line);
}

struct json_object *cause_as_json(const struct labeller *labeller, const struct cause *cause,
				  struct str culprit)
{
	struct json_object *row = json_object_new_object();
	bool is_file = str_is(labeller_text(labeller, cause->key.on), "file");

	json_put_text(row, "kind", str_of(cause_kind_name(cause->key.kind)));
	json_put(row, "ns", json_object_new_int64(cause->ns));
	put_label(row, "service", labeller, cause->key.service);
	put_label(row, "host", labeller, cause->host);
	put_label(row, "span", labeller, cause->span);
	if (cause->functions[0].frame)
		put_function(row, catalog_of(labeller), cause->functions[0].frame);
	else if (cause->allocation.frame)
		put_function(row, catalog_of(labeller), cause->allocation.frame);
	if (cause->allocation.frame) {
		struct json_object *most =
			json_put(row, "allocated_most", json_object_new_object());

		put_function(most, catalog_of(labeller), cause->allocation.frame);
		json_put_count(most, "bytes", cause->allocation.bytes);
		json_put_count(most, "of_bytes", cause->allocation.all_bytes);
	}
	if (culprit.len)
		json_put_text(row, "by_trace", culprit);
	put_label(row, "by", labeller, cause->by);
	if (cause->requests)
		json_put_count(row, "by_requests", cause->requests);
	if (cause->calls > 1)
		json_put_count(row, "calls", cause->calls);
	put_label(row, "on", labeller, cause->key.on);
	put_label(row, is_file ? "path" : "peer", labeller, cause->key.target);
	put_label(row, "query", labeller, cause->key.query);
	put_label(row, "running", labeller, cause->running);
	if (!cause->functions[1].frame)
		return row;

	struct json_object *functions = json_put(row, "functions", json_object_new_array());

	for (size_t i = 0; i < CAUSE_MAX_FUNCTIONS && cause->functions[i].frame; i++) {
		struct json_object *function = json_add_row(functions);

		put_function(function, catalog_of(labeller), cause->functions[i].frame);
		json_put(function, "ns", json_object_new_int64(cause->functions[i].ns));
	}
	return row;
}
