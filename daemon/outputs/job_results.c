#include "daemon/outputs/job_results.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

static void add_rule_counts(struct rule_counts *sums, const struct rule_counts *more)
{
	for (size_t i = 0; i < RULES_MAX; i++)
		sums[i] = (struct rule_counts){ sums[i].matched + more[i].matched,
						sums[i].dropped + more[i].dropped };
}

/* Says so once, however long the failure lasts. It takes over `failure`. */
static void set_failure(struct output_state *output, char *failure)
{
	if (failure && !output->failure)
		log_error("%s; its events are kept and it is retried", failure);
	free(output->failure);
	output->failure = failure;
}

static char *describe_failure(const struct finish_job *job, size_t index)
{
	const struct export_route *route = &job->routes[index];
	const struct output_config *config = &job->config->outputs[index];
	int refusal = job->outputs[index].refusal;

	if (refusal == -EDQUOT && config->forward)
		return must_strdup("the batches that wait for the broker have filled \"backlog\"");
	if (refusal)
		return must_format("cannot write to %s: %s", config->dir,
				   refusal == -EWOULDBLOCK ? "another traced is using it"
							   : strerror(-refusal));
	if (job->error)
		return must_format("cannot finish segment %" PRIu64 " in %s: %s",
				   job->segment.number, job->config->state_dir,
				   strerror(-job->error));
	return must_format("cannot write %s: %s", route->files[route->failed_file].path,
			   strerror(-route->error));
}

static void note_incidents(struct finisher *finisher, struct output_state *output,
			   const struct job_output *done)
{
	const struct incidents *incidents = &done->incidents;
	const char *dir = incidents->output->dir;

	output->incidents += incidents->fired;
	output->waiting_incidents = done->incident_error ? 0 : incidents->count;
	output->suppressed += incidents->suppressed;
	output->events += incidents->events;
	for (size_t at = 0; at < incidents->paths.len;
	     at += strlen(incidents->paths.data + at) + 1) {
		output->files++;
		finisher->on_written(finisher, incidents->paths.data + at);
	}
	if (incidents->lacks_start)
		log_warning(
			"an incident in %s lacks part of its window; raise \"look_back\", \"limits.spool\" or \"memory\"",
			dir);
	if (done->incident_error)
		set_failure(output, must_format("cannot write an incident to %s: %s", dir,
						strerror(-done->incident_error)));
	else if (!output->retry_at_ms)
		set_failure(output, NULL);
}

static void note_success(struct finisher *finisher, struct output_state *output,
			 const struct export_route *route, const struct job_output *done)
{
	if (!done->incident_error)
		set_failure(output, NULL);
	output->retry_at_ms = 0;
	output->events += route->kept;
	add_rule_counts(output->rule_counts, done->rule_counts);
	if (route->written && route->needs_ends) {
		finisher->on_outbox_written(finisher);
		if (done->outbox.cut_count)
			totals_row(finisher->totals, STR("(forwarding)"))
				->reasons[REASON_ARGS_CUT] += done->outbox.cut_count;
		return;
	}
	for (size_t i = 0; route->written && i < route->file_count; i++) {
		output->files++;
		finisher->on_written(finisher, route->files[i].path);
	}
}

/* A segment is counted once, when the first output has it. */
static void count_segment(struct finisher *finisher, const struct finish_job *job)
{
	if (job->segment.number < finisher->first_uncounted)
		return;
	finisher->first_uncounted = job->segment.number + 1;
	totals_add_source_counts(finisher->totals, &job->segment.source_counts,
				 &job->segment.catalog);
	add_rule_counts(finisher->rule_counts, job->rule_counts);
	if (job->is_set_aside)
		log_error(
			"finishing segment %" PRIu64
			" has crashed twice, so it is set aside as %s/*.damaged; please report this",
			job->segment.number, job->config->state_dir);
	else if (job->segment.damaged)
		log_warning(
			"segment %" PRIu64
			" is damaged: what was whole is written, and the rest is kept in %s/*.damaged",
			job->segment.number, job->config->state_dir);
}

static void note_giving_up(struct finisher *finisher, struct output_state *output,
			   const struct finish_job *job, size_t index)
{
	log_error("the files of segment %" PRIu64
		  " do not fit in %s, so it is given up; later segments are made smaller",
		  job->segment.number, job->config->outputs[index].dir);
	set_failure(output, NULL);
	output->retry_at_ms = 0;
	output->skipped_segments++;
	finisher->may_have_lost = true;
	finisher->on_too_large(finisher, job->segment_bytes);
}

/* A segment that cannot be read does not say how many events it had. What is still pending once
 * all closed segments are done does. */
static void count_lost(struct finisher *finisher, const struct finish_job *job)
{
	finisher->may_have_lost |=
		job->is_missing || job->skips_segments || job->is_set_aside || job->segment.damaged;
	if (!finisher->may_have_lost ||
	    MAX(finisher->first_uncounted, finisher_first_needed(finisher)) <
		    finisher->totals->open_segment)
		return;

	uint64_t lost = totals_count_lost(finisher->totals);

	finisher->may_have_lost = false;
	if (lost)
		log_error("%s event%s %s", format_count(lost).text, plural_s(lost),
			  reason_info(REASON_SEGMENT_LOST)->text);
}

void job_results_note(struct finisher *finisher, const struct finish_job *job)
{
	for (size_t i = 0; i < job->config->output_count; i++) {
		struct output_state *output = &finisher->outputs[i];

		if (job->outputs[i].skipped_segments && !output->skipped_segments)
			log_error(
				"%s has been failing for as long as the spool can hold; it loses its oldest segments, so that the other outputs can go on",
				job->config->outputs[i].dir);
		output->skipped_segments += job->outputs[i].skipped_segments;
		output->next_segment = job->outputs[i].next_segment;
		output->held = job->outputs[i].holdings;
		output->deleted_files += output->held.deleted_files;
		if (job->outputs[i].gives_up) {
			note_giving_up(finisher, output, job, i);
		} else if (job->outputs[i].takes_part && job->outputs[i].error) {
			set_failure(output, describe_failure(job, i));
			output->retry_at_ms = uv_now(finisher->timer.loop) + FINISH_RETRY_MS;
		} else if (job->outputs[i].takes_part) {
			note_success(finisher, output, &job->routes[i], &job->outputs[i]);
			count_segment(finisher, job);
		}
		if (job->config->outputs[i].trigger.when && !job->error)
			note_incidents(finisher, output, &job->outputs[i]);
	}
	totals_add_source_counts(finisher->totals, &job->in_incidents, &job->sources);
	count_lost(finisher, job);
}
