#include <stdio.h>

#include "daemon/base/json.h"
#include "daemon/cli/options.h"
#include "daemon/control/client.h"
#include "lib/base/units.h"

enum {
	JSON,
	CONTROL
};

#define COUNT_AT(object, key) format_count(json_count_at(object, key)).text
#define SIZE_AT(object, key) format_size(json_count_at(object, key)).text

/* Names come from senders, so they are not given to a terminal as they are. */
static void print_text(const char *before, const struct json_object *object, const char *key,
		       const char *after)
{
	struct buffer text = { 0 };

	utf8_append_printable(&text, str_of(json_text_at(object, key)));
	printf("%s%.*s%s", before, STR_ARG(buffer_str(&text)), after);
	buffer_free(&text);
}

static void print_fates(const struct json_object *fates)
{
	printf("%13s %13s %13s %11s %11s  ", COUNT_AT(fates, "received"),
	       COUNT_AT(fates, "written"), COUNT_AT(fates, "filtered"), COUNT_AT(fates, "rejected"),
	       COUNT_AT(fates, "pending"));
}

static void print_reasons(const struct json_object *source)
{
	struct json_object_iter class, reason;

	json_object_object_foreachC(json_object_object_get(source, "reasons"), class)
		json_object_object_foreachC(class.val, reason)
			printf("%67s  %s %s: %s\n", "",
			       format_count(json_object_get_uint64(reason.val)).text, class.key,
			       reason.key);
}

static void print_events(const struct json_object *status)
{
	struct json_object *source;

	printf("\n%13s %13s %13s %11s %11s  %s\n", "received", "written", "filtered", "rejected",
	       "pending", "source");
	EACH_ROW(source, status, "sources") {
		print_fates(source);
		print_text("", source, "name", "\n");
		print_reasons(source);
	}
	print_fates(json_object_object_get(status, "events"));
	puts("(all)");
	if (*json_text_at(status, "largest_source"))
		print_text("The largest source is ", status, "largest_source", ".\n");
}

static void print_rules(const struct json_object *status)
{
	struct json_object *rule;

	if (json_row_at(status, "rules", 0))
		printf("\n%13s %13s  %s\n", "matched", "dropped", "rule");
	EACH_ROW(rule, status, "rules") {
		printf("%13s %13s  ", COUNT_AT(rule, "matched"), COUNT_AT(rule, "dropped"));
		print_text("", rule, "rule", "");
		if (*json_text_at(rule, "output"))
			print_text(" (", rule, "output", ")");
		if (json_object_object_get(rule, "traces_seen"))
			printf("\n%29skept %s of %s traces", "", COUNT_AT(rule, "traces_kept"),
			       COUNT_AT(rule, "traces_seen"));
		puts("");
	}
}

static void print_output(const struct json_object *output)
{
	double hours = json_object_get_double(json_object_object_get(output, "holds_hours"));
	bool is_directory = json_object_get_boolean(json_object_object_get(output, "is_directory"));

	print_text("output ", output, "dir", ": ");
	if (!is_directory)
		printf("%s event%s", COUNT_AT(output, "events_written"),
		       plural_s(json_count_at(output, "events_written")));
	else
		printf("%s files, %s", COUNT_AT(output, "files"), SIZE_AT(output, "bytes"));
	if (json_count_at(output, "limit_bytes"))
		printf(" of %s", SIZE_AT(output, "limit_bytes"));
	if (hours > 0)
		printf(hours < 10 ? "; that holds about %.2g hours"
				  : "; that holds about %.0f hours",
		       hours);
	else if (!json_count_at(output, "limit_bytes") && is_directory)
		printf("; nothing is deleted");
	if (json_object_object_get(output, "incidents"))
		printf("\n  its trigger has fired %s times, and passed over %s matches in cool-downs",
		       COUNT_AT(output, "incidents"), COUNT_AT(output, "matches_suppressed"));
	if (json_count_at(output, "segments_skipped"))
		printf("\n  it lacks %s segments that it gave up while it was failing",
		       COUNT_AT(output, "segments_skipped"));
	if (*json_text_at(output, "error"))
		print_text("\n  FAILING: ", output, "error", "");
	puts("");
}

static void print_link(const struct json_object *link, const char *verb, const char *backlog)
{
	double lag = json_object_get_double(json_object_object_get(link, "lag_seconds"));

	print_text(verb, link, "address", ": ");
	printf("backlog %s, lag %s\n", backlog,
	       format_duration((int64_t)(lag * NS_PER_SECOND)).text);
	if (*json_text_at(link, "error"))
		print_text("  FAILING: ", link, "error", "\n");
}

static void print_announcements(const struct json_object *counts)
{
	printf("  traces announced: %s sent, %s received, %s left out, %s late; %s batches missed\n",
	       COUNT_AT(counts, "sent"), COUNT_AT(counts, "received"), COUNT_AT(counts, "left_out"),
	       COUNT_AT(counts, "late"), COUNT_AT(counts, "batches_missed"));
	if (*json_text_at(counts, "error"))
		print_text("  FAILING to announce: ", counts, "error", "\n");
}

static void print_fleet(const struct json_object *status)
{
	struct json_object *forward = json_object_object_get(status, "forward"),
			   *collect = json_object_object_get(status, "collect");
	char batches[48];

	snprintf(batches, sizeof(batches), "%s batches", COUNT_AT(collect, "backlog_batches"));
	if (collect)
		print_link(collect, "collecting from ", batches);
	if (forward)
		print_link(forward, "forwarding to ", SIZE_AT(forward, "backlog_bytes"));
	if (json_object_object_get(status, "announcements"))
		print_announcements(json_object_object_get(status, "announcements"));
}

/* Ends the line with the reasons that have a count. */
static void print_counted(const char *separator, const struct json_object *reasons)
{
	struct json_object_iter reason;

	json_object_object_foreachC(reasons, reason) {
		uint64_t count = json_object_get_uint64(reason.val);

		if (!count)
			continue;
		printf("%s %s %s", separator, format_count(count).text, reason.key);
		separator = ",";
	}
	putchar('\n');
}

static void print_export(const struct json_object *export)
{
	print_link(export, "exporting to ", SIZE_AT(export, "backlog_bytes"));
	printf("  spans %s sent, %s waiting, %s rejected", COUNT_AT(export, "spans_sent"),
	       COUNT_AT(export, "spans_waiting"), COUNT_AT(export, "spans_rejected"));
	print_counted(":", json_object_object_get(export, "rejected"));
	if (*json_text_at(export, "last_error") && !*json_text_at(export, "error"))
		print_text("  last error: ", export, "last_error", "\n");
}

static void print_otlp(const struct json_object *otlp)
{
	if (!otlp)
		return;
	printf("OTLP requests %s taken", COUNT_AT(otlp, "taken"));
	print_counted("; refused:", json_object_object_get(otlp, "refused"));
}

static void print_look_back(const struct json_object *look_back)
{
	int64_t reach_ns = (int64_t)json_count_at(look_back, "reach_ns");

	if (json_count_at(look_back, "setting_ns"))
		printf("look-back reaches %s of %s\n",
		       format_duration(reach_ns / NS_PER_SECOND * NS_PER_SECOND).text,
		       format_duration((int64_t)json_count_at(look_back, "setting_ns")).text);
}

static void print_status(const struct json_object *status)
{
	struct json_object *memory = json_object_object_get(status, "memory"),
			   *spool = json_object_object_get(status, "spool");
	struct json_object *connections = json_object_object_get(status, "connections"), *row;

	printf("traced %s, pid %s, up %s\n", json_text_at(status, "version"),
	       json_text_at(status, "pid"),
	       format_duration((int64_t)MAX(json_count_at(status, "uptime_seconds"), 1) *
			       NS_PER_SECOND)
		       .text);
	printf("memory %s of %s, at most %s so far\n", SIZE_AT(memory, "resident_bytes"),
	       SIZE_AT(memory, "limit_bytes"), SIZE_AT(memory, "peak_bytes"));
	printf("connections %s open, %s accepted, %s refused; tailed files %s\n",
	       COUNT_AT(connections, "open"), COUNT_AT(connections, "accepted"),
	       COUNT_AT(connections, "refused"),
	       COUNT_AT(json_object_object_get(status, "tail"), "files"));
	print_otlp(json_object_object_get(status, "otlp"));
	printf("spool %s of %s%s\n", SIZE_AT(spool, "bytes"), SIZE_AT(spool, "limit_bytes"),
	       json_count_at(spool, "senders_paused") ? "; senders are waiting" : "");
	if (*json_text_at(spool, "error"))
		print_text("  FAILING: ", spool, "error", "\n");
	print_look_back(json_object_object_get(status, "look_back"));
	EACH_ROW(row, status, "outputs")
		print_output(row);
	print_fleet(status);
	EACH_ROW(row, status, "exports")
		print_export(row);
	print_events(status);
	print_rules(status);
	if (json_row_at(status, "errors", 0))
		puts("\nLast errors:");
	EACH_ROW(row, status, "errors") {
		print_text("  ", row, "time", "  ");
		print_text("", row, "text", "\n");
	}
}

static enum exit_status show_status(const struct arguments *arguments)
{
	struct json_object *reply;
	struct error error;
	int err = client_ask(arguments_get(arguments, CONTROL), client_request("status"), &reply,
			     &error);

	if (reply && arguments_get(arguments, JSON))
		puts(json_object_to_json_string_ext(reply, JSON_C_TO_STRING_PRETTY |
								   JSON_C_TO_STRING_SPACED |
								   JSON_C_TO_STRING_NOSLASHESCAPE));
	else if (reply)
		print_status(reply);
	json_object_put(reply);
	return err ? command_failed(&error) : EXIT_DONE;
}

const struct command status_command = {
	.name = "status",
	.summary = "Show what the daemon has received, written and lost",
	.details = "The counts start from zero each time the daemon starts.\n",
	.example = "traced status --json | jq .events",
	.options = (const struct option_spec[]){ [JSON] = { 0, "json", NULL, "print JSON" },
						 [CONTROL] = CONTROL_OPTION,
						 { 0 } },
	.run = show_status,
};
