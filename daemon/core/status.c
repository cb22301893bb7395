#include "daemon/core/status.h"

#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/json.h"
#include "lib/base/file.h"

static void put_fates(struct json_object *object, const struct counts *counts)
{
	uint64_t rejected = counts_of_class(counts, CLASS_REJECTED),
		 filtered = counts_of_class(counts, CLASS_FILTERED);

	json_put_count(object, "received", counts->received);
	json_put_count(object, "rejected", rejected);
	json_put_count(object, "filtered", filtered);
	json_put_count(object, "pending",
		       counts->received -
			       MIN(counts->received, rejected + filtered + counts->written));
	json_put_count(object, "written", counts->written);
}

/* {"rejected": {"bad_json": 2}, "filtered": {...}, "altered": {...}, "noted": {...}} */
static void put_reasons(struct json_object *object, const struct counts *counts)
{
	static const char *const class_names[] = { [CLASS_REJECTED] = "rejected",
						   [CLASS_FILTERED] = "filtered",
						   [CLASS_ALTERED] = "altered",
						   [CLASS_NOTED] = "noted" };
	struct json_object *reasons = json_put(object, "reasons", json_object_new_object());

	for (size_t i = 0; i < COUNT_OF(class_names); i++)
		json_put(reasons, class_names[i], json_object_new_object());
	for (enum reason reason = 0; reason < REASON_COUNT; reason++)
		if (counts->reasons[reason])
			json_put_count(json_object_object_get(
					       reasons, class_names[reason_info(reason)->class]),
				       reason_info(reason)->name, counts->reasons[reason]);
}

static void put_events(struct json_object *status, const struct totals *totals)
{
	struct counts total = totals_sum(totals);
	uint32_t largest = 0;

	put_fates(json_put(status, "events", json_object_new_object()), &total);
	put_reasons(status, &total);

	struct json_object *sources = json_put(status, "sources", json_object_new_array());

	for (uint32_t i = 0; i < totals->sources.count; i++) {
		struct json_object *row = json_add_row(sources);

		json_put_text(row, "name", interner_text(&totals->sources, i));
		put_fates(row, totals->rows[i]);
		json_put_count(row, "bytes", totals->rows[i]->bytes);
		put_reasons(row, totals->rows[i]);
		if (totals->rows[i]->bytes > totals->rows[largest]->bytes)
			largest = i;
	}
	if (total.bytes)
		json_put_text(status, "largest_source", interner_text(&totals->sources, largest));
}

static void add_rules(struct json_object *rows, const struct rules *rules,
		      const struct rule_counts *counts, const char *dir)
{
	for (size_t i = 0; i < rules->count; i++) {
		struct json_object *row = json_add_row(rows);

		json_put_text(row, "rule", str_of(rules->items[i].label));
		if (dir)
			json_put_text(row, "output", str_of(dir));
		json_put_count(row, "number", i + 1);
		json_put_count(row, "matched", counts[i].matched);
		json_put_count(row, "dropped", counts[i].dropped);
	}
}

/* How far back the files will reach, if they go on growing as they have. */
static double hours_kept(const struct output_config *config, const struct holdings *held)
{
	double span_ns = (double)MAX(held->measured_ns - held->oldest_ns, NS_PER_SECOND);
	double by_size_ns = held->limit_bytes && held->bytes
				    ? span_ns * (double)held->limit_bytes / (double)held->bytes
				    : 0;
	double by_age_ns = (double)config->keep.age_ns;

	return (by_size_ns > 0 && by_age_ns > 0 ? MIN(by_size_ns, by_age_ns)
						: by_size_ns + by_age_ns) /
	       (double)NS_PER_HOUR;
}

static void add_output(struct json_object *rows, const struct output_config *config,
		       const struct output_state *state, uint64_t open_segment)
{
	struct json_object *row = json_add_row(rows);
	double hours = hours_kept(config, &state->held);

	json_put_text(row, "dir", str_of(config->dir));
	json_put_count(row, "events_written", state->events);
	json_put_count(row, "files_written", state->files);
	json_put_count(row, "files_deleted", state->deleted_files);
	json_put_count(row, "segments_behind",
		       open_segment - MIN(state->next_segment, open_segment));
	json_put_count(row, "segments_skipped", state->skipped_segments);
	if (config->trigger.when) {
		json_put_count(row, "incidents", state->incidents);
		json_put_count(row, "matches_suppressed", state->suppressed);
	}
	json_put_count(row, "files", state->held.files);
	json_put_count(row, "bytes", state->held.bytes);
	if (state->held.limit_bytes)
		json_put_count(row, "limit_bytes", state->held.limit_bytes);
	if (hours > 0)
		json_put(row, "holds_hours", json_object_new_double(hours));
	if (state->failure)
		json_put_text(row, "error", str_of(state->failure));
}

static void put_outputs(struct json_object *status, const struct finisher *finisher)
{
	const struct config *config = finisher->config;
	struct json_object *rules = json_put(status, "rules", json_object_new_array());
	struct json_object *outputs = json_put(status, "outputs", json_object_new_array());

	add_rules(rules, &config->rules, finisher->rule_counts, NULL);
	for (size_t i = 0; i < config->output_count; i++) {
		add_rules(rules, &config->outputs[i].rules, finisher->outputs[i].rule_counts,
			  config->outputs[i].dir);
		add_output(outputs, &config->outputs[i], &finisher->outputs[i],
			   finisher->open_segment);
	}
}

static uint64_t process_kib(const char *status, const char *label)
{
	const char *line = status ? strstr(status, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static void put_memory(struct json_object *memory, const struct daemon *daemon)
{
	struct buffer process = { 0 };

	file_load("/proc/self/status", 64 * KiB, &process);
	json_put_count(memory, "resident_bytes", process_kib(process.data, "VmRSS:") * KiB);
	json_put_count(memory, "peak_bytes", process_kib(process.data, "VmHWM:") * KiB);
	json_put_count(memory, "limit_bytes", (uint64_t)daemon->config->memory_bytes);
	buffer_free(&process);
}

static void put_spool(struct json_object *spool, const struct intake *intake)
{
	json_put_text(spool, "dir", str_of(intake->config->state_dir));
	json_put_count(spool, "segment", intake->segment);
	json_put_count(spool, "bytes", intake->closed_bytes + intake->segment_bytes);
	json_put_count(spool, "limit_bytes", (uint64_t)intake->config->spool_bytes);
	json_put(spool, "senders_paused", json_object_new_boolean(intake_is_full(intake)));
	if (intake->spooler.error)
		json_put_text(spool, "error", str_of(strerror(-intake->spooler.error)));
}

static void put_errors(struct json_object *errors)
{
	for (unsigned age = LOG_REMEMBERED; age--;) {
		struct logged logged = log_recent(age);
		struct tm utc;
		char time[32];

		if (!logged.time)
			continue;

		struct json_object *row = json_add_row(errors);

		json_put_text(row, "time",
			      (struct str){ time, strftime(time, sizeof(time), "%FT%TZ",
							   gmtime_r(&logged.time, &utc)) });
		json_put_text(row, "text", str_of(logged.text));
	}
}

struct json_object *status_of(const struct daemon *daemon)
{
	struct json_object *status = json_object_new_object(), *part;

	json_put_text(status, "version", STR(TRACED_VERSION));
	json_put_count(status, "pid", (uint64_t)getpid());
	json_put_count(status, "uptime_seconds",
		       (uint64_t)((clock_ns(CLOCK_BOOTTIME) - daemon->started_ns) / NS_PER_SECOND));
	json_put_count(status, "reloads", daemon->reloads);
	put_events(status, &daemon->totals);
	put_outputs(status, &daemon->finisher);
	fleet_describe(&daemon->fleet, status);
	put_memory(json_put(status, "memory", json_object_new_object()), daemon);
	put_spool(json_put(status, "spool", json_object_new_object()), &daemon->intake);

	part = json_put(status, "connections", json_object_new_object());
	json_put_count(part, "open", daemon->connections.count);
	json_put_count(part, "accepted",
		       daemon->connections.accepted - daemon->connections.refused);
	json_put_count(part, "refused", daemon->connections.refused);
	json_put_count(part, "displaced", daemon->connections.displaced);

	part = json_put(status, "tail", json_object_new_object());
	json_put_count(part, "files", daemon->tail.count);
	json_put_count(part, "open", daemon->tail.awake_count);
	json_put_count(part, "punched_bytes", daemon->tail.reclaimer.punched_bytes);
	json_put_count(part, "deleted_files", daemon->tail.reclaimer.deleted_files);

	put_errors(json_put(status, "errors", json_object_new_array()));
	return status;
}
