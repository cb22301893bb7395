#include "daemon/control/exposition.h"

#include <inttypes.h>

#include "daemon/base/json.h"
#include "lib/base/units.h"

/* A name that ends in _total is a counter. `part` is an object or an array in the status. A `key`
 * that ends in _ns is shown in seconds, and a rule that lacks the key is left out. */
static const struct metric {
	const char *name, *part, *key, *help;
} metrics[] = {
	{ "events_received_total", "sources", "received", "Events received." },
	{ "events_written_total", "sources", "written", "Events that at least one output wrote." },
	{ "events_rejected_total", "sources", "rejected", "Events rejected as bad input." },
	{ "events_filtered", "sources", "filtered",
	  "Events that no output kept. It falls when a tree rule takes some after all." },
	{ "events_pending", "sources", "pending",
	  "Events that wait for their segment to be finished." },
	{ "source_bytes_total", "sources", "bytes", "Bytes that a source has put in the spool." },
	{ "rule_matched_total", "rules", "matched",
	  "Slices and other events that a rule matched." },
	{ "rule_dropped_total", "rules", "dropped",
	  "Slices and other events that a rule dropped." },
	{ "rule_traces_seen_total", "rules", "traces_seen", "Traces that a keep_trace rule saw." },
	{ "rule_traces_kept_total", "rules", "traces_kept", "Traces that a keep_trace rule kept." },
	{ "look_back_setting_seconds", "look_back", "setting_ns", "The configured look-back." },
	{ "look_back_reach_seconds", "look_back", "reach_ns", "How far back the spool reaches." },
	{ "output_events_total", "outputs", "events_written", "Events written." },
	{ "output_files_written_total", "outputs", "files_written", "Files written." },
	{ "output_files_deleted_total", "outputs", "files_deleted", "Files deleted by retention." },
	{ "output_segments_behind", "outputs", "segments_behind",
	  "Closed segments that are not written yet." },
	{ "output_segments_skipped_total", "outputs", "segments_skipped",
	  "Segments it gave up while it was failing." },
	{ "output_incidents_total", "outputs", "incidents", "Times that its trigger has fired." },
	{ "output_bytes", "outputs", "bytes", "Size of the files held." },
	{ "output_failing", "outputs", "error", "1 while it cannot be written." },
	{ "forward_backlog_bytes", "forward", "backlog_bytes",
	  "Size of the batches that wait for the broker." },
	{ "forward_lag_seconds", "forward", "lag_seconds",
	  "How long the oldest of them has waited." },
	{ "forward_bytes_total", "forward", "bytes_sent", "Bytes that the broker has taken." },
	{ "forward_failing", "forward", "error", "1 while the broker takes nothing." },
	{ "announcements_sent_total", "announcements", "sent",
	  "Kept traces that this host has announced." },
	{ "announcements_received_total", "announcements", "received",
	  "Traces that any host has announced." },
	{ "announcements_left_out_total", "announcements", "left_out",
	  "Kept traces that were not announced." },
	{ "announcements_late_total", "announcements", "late",
	  "Traces that were announced before the look-back." },
	{ "announcements_batches_missed_total", "announcements", "batches_missed",
	  "Messages of announcements that were gone or unreadable." },
	{ "announcements_failing", "announcements", "error",
	  "1 while announcements cannot be exchanged." },
	{ "export_spans_sent_total", "exports", "spans_sent",
	  "Spans that the back end has taken." },
	{ "export_spans_waiting", "exports", "spans_waiting", "Spans that wait for the back end." },
	{ "export_backlog_bytes", "exports", "backlog_bytes", "Size of their requests on disk." },
	{ "export_lag_seconds", "exports", "lag_seconds",
	  "How long the oldest of them has waited." },
	{ "export_bytes_total", "exports", "bytes_sent", "Bytes that the back end has taken." },
	{ "export_retries_total", "exports", "retries", "Tries that failed and are repeated." },
	{ "export_failing", "exports", "error", "1 while the back end takes nothing." },
	{ "collect_backlog_batches", "collect", "backlog_batches",
	  "Batches that wait in the broker for this collector." },
	{ "collect_lag_seconds", "collect", "lag_seconds",
	  "How long the oldest of them has waited." },
	{ "collect_bytes_total", "collect", "bytes_received", "Bytes taken from the broker." },
	{ "collect_repeats_total", "collect", "batches_repeated",
	  "Batches that came again, and were dropped." },
	{ "collect_failing", "collect", "error", "1 while the broker does not answer." },
	{ "memory_resident_bytes", "memory", "resident_bytes", "Resident memory." },
	{ "memory_limit_bytes", "memory", "limit_bytes", "The configured bound on memory." },
	{ "spool_bytes", "spool", "bytes", "Size of the segments that are not finished." },
	{ "spool_failing", "spool", "error", "1 while the spool cannot be written." },
	{ "senders_paused", "spool", "senders_paused", "1 while senders are made to wait." },
	{ "connections", "connections", "open", "Open connections." },
	{ "connections_accepted_total", "connections", "accepted", "Connections accepted." },
	{ "connections_refused_total", "connections", "refused", "Connections refused." },
	{ "otlp_requests_taken_total", "otlp", "taken", "OTLP requests answered with success." },
	{ "tailed_files", "tail", "files", "Files being followed." },
};

void exposition_append_label(struct buffer *out, const char *label, struct str value)
{
	buffer_format(out, "%s%s=\"", out->data[out->len - 1] == '{' ? "" : ",", label);
	for (const char *at = value.data; at < str_end(value); at++) {
		buffer_append(out, "\\", *at == '\n' || *at == '"' || *at == '\\');
		buffer_append(out, *at == '\n' ? "n" : at, 1);
	}
	buffer_format(out, "\"");
}

static void append_label(struct buffer *out, const char *label, const char *value)
{
	exposition_append_label(out, label, str_of(value));
}

void exposition_append_heading(struct buffer *out, const char *name, const char *help,
			       bool is_histogram)
{
	buffer_format(out, "# HELP traced_%s %s\n# TYPE traced_%s %s\n", name, help, name,
		      is_histogram                            ? "histogram"
		      : str_ends_with(str_of(name), "_total") ? "counter"
							      : "gauge");
}

/* Ends the line. */
static void append_value(struct buffer *out, const struct json_object *object, const char *key)
{
	const struct json_object *value = json_object_object_get(object, key);

	if (str_ends_with(str_of(key), "_ns"))
		buffer_format(out, " %.3f\n", json_object_get_double(value) / NS_PER_SECOND);
	else if (json_object_is_type(value, json_type_int) ||
		 json_object_is_type(value, json_type_double))
		buffer_format(out, " %s\n", json_text_at(object, key));
	else
		buffer_format(out, " %d\n", json_object_get_boolean(value));
}

static void append_metric(struct buffer *out, const struct json_object *status,
			  const struct metric *metric)
{
	struct json_object *part = json_object_object_get(status, metric->part), *row;

	if (!part)
		return;
	exposition_append_heading(out, metric->name, metric->help, false);
	if (json_object_is_type(part, json_type_object)) {
		buffer_format(out, "traced_%s", metric->name);
		append_value(out, part, metric->key);
	}
	EACH_ROW(row, status, metric->part) {
		if (!strcmp(metric->part, "rules") && !json_object_object_get(row, metric->key))
			continue;
		buffer_format(out, "traced_%s{", metric->name);
		if (!strcmp(metric->part, "sources"))
			append_label(out, "source", json_text_at(row, "name"));
		else if (!strcmp(metric->part, "exports"))
			append_label(out, "output", json_text_at(row, "address"));
		else
			append_label(out, "output",
				     json_text_at(row, !strcmp(metric->part, "rules") ? "output"
										      : "dir"));
		if (!strcmp(metric->part, "rules")) {
			append_label(out, "number", json_text_at(row, "number"));
			append_label(out, "rule", json_text_at(row, "rule"));
		}
		buffer_format(out, "}");
		append_value(out, row, metric->key);
	}
}

static void append_reasons(struct buffer *out, const struct json_object *source)
{
	struct json_object_iter class, reason;

	json_object_object_foreachC(json_object_object_get(source, "reasons"), class) {
		json_object_object_foreachC(class.val, reason) {
			buffer_format(out, "traced_reasons{");
			append_label(out, "source", json_text_at(source, "name"));
			append_label(out, "class", class.key);
			append_label(out, "reason", reason.key);
			buffer_format(out, "} %" PRIu64 "\n", json_object_get_uint64(reason.val));
		}
	}
}

static void append_refusals(struct buffer *out, const struct json_object *otlp)
{
	struct json_object_iter reason;

	if (!otlp)
		return;
	exposition_append_heading(out, "otlp_requests_refused_total", "OTLP requests refused.",
				  false);
	json_object_object_foreachC(json_object_object_get(otlp, "refused"), reason)
		buffer_format(out,
			      "traced_otlp_requests_refused_total{reason=\"%s\"} %" PRIu64 "\n",
			      reason.key, json_object_get_uint64(reason.val));
}

static void append_export_rejections(struct buffer *out, const struct json_object *status)
{
	struct json_object_iter reason;
	struct json_object *row;

	if (json_row_at(status, "exports", 0))
		exposition_append_heading(out, "export_spans_rejected_total",
					  "Spans that the back end will never get.", false);
	EACH_ROW(row, status, "exports") {
		json_object_object_foreachC(json_object_object_get(row, "rejected"), reason) {
			buffer_format(out, "traced_export_spans_rejected_total{");
			append_label(out, "output", json_text_at(row, "address"));
			append_label(out, "reason", reason.key);
			buffer_format(out, "} %" PRIu64 "\n", json_object_get_uint64(reason.val));
		}
	}
}

void exposition_append(struct buffer *out, const struct json_object *status)
{
	struct json_object *source;

	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		append_metric(out, status, &metrics[i]);
	append_export_rejections(out, status);
	append_refusals(out, json_object_object_get(status, "otlp"));
	exposition_append_heading(out, "reasons", "Why events were rejected, filtered or altered.",
				  false);
	EACH_ROW(source, status, "sources")
		append_reasons(out, source);
}
