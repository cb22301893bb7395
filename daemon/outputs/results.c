#include "daemon/outputs/results.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/outputs/pass.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* A failure is logged once, however long it lasts. */
static void set_failure(struct output *output, const char *failure)
{
	if (failure && !output->failure)
		log_error("%s; its events are kept and it is retried", failure);
	free(output->failure);
	output->failure = failure ? must_strdup(failure) : NULL;
	output->retry_at_ms = failure ? uv_now(output->context->loop) + OUTPUT_RETRY_MS : 0;
}

/* A segment is counted once, when the first output has written it. */
static void count_segment(struct results *results, struct output_set *set, const struct pass *pass)
{
	const char *dir = pass->spool.dir->path;

	if (pass->segment < results->first_uncounted)
		return;
	results->first_uncounted = pass->segment + 1;
	totals_add_named_counts(set->context->totals, &pass->counts);
	if (pass->spool.config == set->config)
		rule_counts_add(set->rule_counts, pass->rule_counts);
	if (pass->is_set_aside)
		log_error(
			"finishing segment %" PRIu64
			" has crashed twice, so it is set aside as %s/*.damaged; please report this",
			pass->segment, dir);
	else if (pass->is_damaged)
		log_warning(
			"segment %" PRIu64
			" is damaged: what was whole is written, and the rest is kept in %s/*.damaged",
			pass->segment, dir);
}

/* A segment that cannot be read does not say how many events it had. So the events that are still
 * pending once all closed segments are done are counted as lost. */
static void count_lost(struct results *results, const struct output_set *set)
{
	struct totals *totals = set->context->totals;

	if (!results->may_have_lost ||
	    MAX(results->first_uncounted, output_set_first_needed(set)) < totals->open_segment)
		return;

	uint64_t lost = totals_count_lost(totals);

	results->may_have_lost = false;
	if (lost)
		log_error("%s event%s %s", format_count(lost).text, plural_s(lost),
			  reason_info(REASON_SEGMENT_LOST)->text);
}

static void pass_segment(struct results *results, struct output_set *set,
			 const struct delivery *delivery, bool gives_up)
{
	struct output *output = delivery->output;
	const struct pass *pass = delivery->pass;

	output->cursor = MAX(output->cursor, pass->next_segment);
	results->may_have_lost |= gives_up || pass->is_missing || pass->is_damaged ||
				  pass->is_set_aside || pass->next_segment > pass->segment + 1;
	if (gives_up) {
		log_error("the files of segment %" PRIu64
			  " do not fit in %s, so it is given up; later segments are made smaller",
			  pass->segment, delivery->settings->dir);
		output->skipped_segments++;
		return;
	}
	if (delivery->settings == output->settings)
		rule_counts_add(output->rule_counts, delivery->rule_counts);
	count_segment(results, set, pass);
}

bool results_note(struct results *results, struct output_set *set, struct delivery *delivery)
{
	struct output *output = delivery->output;
	/* A segment is given up only after two such failures in a row, since the disk may have been
	 * full for the first and freed just afterwards. */
	bool gives_up = delivery->is_oversized && output->oversized_segment == delivery->segment;
	bool has_failed = delivery->err && !gives_up;

	if (delivery->segment)
		output->oversized_segment = delivery->is_oversized ? delivery->segment : 0;
	if (delivery->segment && !has_failed)
		pass_segment(results, set, delivery, gives_up);
	if (!delivery->err)
		output->events += delivery->events;
	if (output->kind->report)
		output->kind->report(delivery);
	output->is_checked = !has_failed;
	/* A successful sweep does not clear a failure while there is still work to retry. */
	if (has_failed || delivery->pass ||
	    (output->cursor >= delivery->spool.open_segment && !output->waiting_count))
		set_failure(output, has_failed ? delivery->error.text : NULL);
	else
		output->retry_at_ms = 0;
	if (set->count)
		count_lost(results, set);
	return gives_up;
}
