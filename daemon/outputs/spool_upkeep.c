#include "daemon/outputs/spool_upkeep.h"

#include <sys/statvfs.h>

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
			first_kept =
				store_first_within(config->state_dir, healthy_next,
						   (uint64_t)config->spool_bytes / 2, UINT64_MAX);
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

	job->skips_segments = next_segment > job->segment.number + 1;

	for (size_t i = 0; i < config->output_count; i++) {
		struct job_output *output = &job->outputs[i];

		was_needed = MIN(was_needed, output->next_segment);
		if (output->takes_part)
			output->is_failing = output->error && !output->gives_up;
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
	int64_t started_ns = store_started_ns(job->config->state_dir, next_segment);

	return started_ns ? started_ns + clock_steps_since(&job->steps, next_segment)
			  : finish_job_now_ns(job) - SPOOLED_AFTER_NS;
}

/* A segment has two files, and must leave inodes for the outputs. */
static uint64_t max_segments_to_look_back_on(const struct config *config)
{
	struct statvfs disk;

	return statvfs(config->state_dir, &disk) == 0 && disk.f_files ? disk.f_favail / 8
								      : UINT64_MAX;
}

/* Whether all of its events arrived before `since_ns`. */
static bool is_older(const struct finish_job *job, uint64_t segment, int64_t since_ns)
{
	return since_ns == INT64_MAX ||
	       store_opened_ns(job->config->state_dir, segment + 1) +
			       clock_steps_since(&job->steps, segment + 1) <
		       since_ns;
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
			since_ns = MIN(since_ns, incidents_shifted(incidents, k).from_ns);
	}
	if (look_back_ns && (!job->is_last || config_looks_back(config)))
		since_ns = MIN(since_ns, spool_settled_ns(job, first_needed) - look_back_ns);

	uint64_t first_kept =
		store_first_within(config->state_dir, first_needed,
				   spool_disk_budget(config, (uint64_t)config->spool_bytes / 2, 8),
				   max_segments_to_look_back_on(config));

	while (first_kept < first_needed && is_older(job, first_kept, since_ns))
		first_kept++;
	store_remove_before(config->state_dir, first_kept);
	if (first_kept < first_needed)
		job->next_due_ns =
			MIN(job->next_due_ns,
			    finish_job_now_ns(job) + MAX(look_back_ns / 4, NS_PER_SECOND));
}
