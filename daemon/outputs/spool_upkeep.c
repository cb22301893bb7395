#include "daemon/outputs/spool_upkeep.h"

#include <sys/statvfs.h>

#include "daemon/base/clock.h"
#include "lib/spool/store.h"

uint64_t spool_disk_budget(const struct config *config, uint64_t wanted_bytes, unsigned divisor)
{
	struct statvfs disk;

	return statvfs(config->state_dir, &disk) == 0 && disk.f_blocks
		       ? MIN(wanted_bytes, disk.f_bavail * disk.f_frsize / divisor)
		       : wanted_bytes;
}

/* Numbers have gaps where state was lost. */
static uint64_t segment_after(const struct finish_job *job)
{
	struct store_listing segments;
	uint64_t next = job->open_segment;

	if (store_list(job->config->state_dir, STORE_SEGMENT, &segments) < 0)
		next = job->segment.number + 1;
	for (size_t i = segments.count; i-- && segments.numbers[i] > job->segment.number;)
		next = MIN(next, segments.numbers[i]);
	free(segments.numbers);
	return next;
}

/* While another output works, a broken one must not fill the spool and so stop that too. */
static void skip_for_failing_outputs(struct finish_job *job)
{
	const struct config *config = job->config;
	uint64_t healthy_next = UINT64_MAX, first_kept = 0;

	for (size_t i = 0; i < config->output_count; i++)
		if (!job->outputs[i].is_failing)
			healthy_next = MIN(healthy_next, job->outputs[i].next_segment);
	for (size_t i = 0; i < config->output_count && healthy_next != UINT64_MAX; i++) {
		struct job_output *output = &job->outputs[i];

		if (output->is_failing && !first_kept)
			first_kept = store_first_to_look_back_on(config->state_dir, healthy_next, 0,
								 (uint64_t)config->spool_bytes / 2);
		/* It keeps the newest, or it would have nothing to try again with. */
		first_kept = MIN(first_kept, healthy_next - 1);
		if (output->is_failing && output->next_segment < first_kept) {
			output->skipped_segments = first_kept - output->next_segment;
			output->next_segment = first_kept;
		}
	}
}

void spool_move_cursors(struct finish_job *job)
{
	const struct config *config = job->config;
	uint64_t next_segment = segment_after(job), was_needed = UINT64_MAX,
		 first_needed = UINT64_MAX;
	struct map cursors = { 0 };

	for (size_t i = 0; i < config->output_count; i++) {
		struct job_output *output = &job->outputs[i];

		was_needed = MIN(was_needed, output->next_segment);
		if (output->takes_part)
			output->is_failing = job->routes[i].error;
		if (output->takes_part && !output->is_failing)
			output->next_segment = next_segment;
	}
	skip_for_failing_outputs(job);
	for (size_t i = 0; i < config->output_count; i++) {
		map_set(&cursors, job->routes[i].key, job->outputs[i].next_segment);
		first_needed = MIN(first_needed, job->outputs[i].next_segment);
	}
	job->freed_bytes += store_bytes(config->state_dir, STORE_SEGMENT, was_needed, first_needed);
	/* If this fails, a later process only writes the same files again. */
	store_save_cursors(config->state_dir, &cursors);
	map_free(&cursors);
}

int64_t spool_settled_ns(const struct finish_job *job, uint64_t next_segment)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	int64_t started_ns = store_started_ns(job->config->state_dir, next_segment);

	return started_ns ? started_ns : now_ns - SPOOLED_AFTER_NS;
}

void spool_remove_old(struct finish_job *job)
{
	const struct config *config = job->config;
	uint64_t first_needed = UINT64_MAX;
	int64_t look_back_ns = config->look_back_ns, since_ns = INT64_MAX;

	for (size_t i = 0; i < config->output_count; i++) {
		const struct incidents *incidents = &job->outputs[i].incidents;

		first_needed = MIN(first_needed, job->outputs[i].next_segment);
		if (config->outputs[i].trigger.when)
			look_back_ns = MAX(look_back_ns,
					   config->outputs[i].trigger.before_ns + NS_PER_MINUTE);
		for (size_t k = 0; k < incidents->count; k++)
			since_ns = MIN(since_ns, incidents->pending[k].from_ns);
	}
	if (look_back_ns && (!job->is_last || config_looks_back(config)))
		since_ns = MIN(since_ns, spool_settled_ns(job, first_needed) - look_back_ns);

	uint64_t first_kept = store_first_to_look_back_on(
		config->state_dir, first_needed, since_ns,
		spool_disk_budget(config, (uint64_t)config->spool_bytes / 2, 8));

	store_remove_before(config->state_dir, first_kept);
	if (first_kept < first_needed)
		job->next_due_ns =
			MIN(job->next_due_ns,
			    clock_ns(CLOCK_REALTIME) + MAX(look_back_ns / 4, NS_PER_SECOND));
}
