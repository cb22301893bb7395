#include "daemon/outputs/finish_job.h"

#include <malloc.h>

#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* Traces hold URLs and arguments, so other users get no access. */
#define FILE_MODE 0640
#define DIR_MODE 0750

struct finish_job *finish_job_new(const struct config *config, uint64_t segment,
				  uint64_t open_segment)
{
	struct finish_job *job = must_alloc(sizeof(*job));

	job->config = config;
	job->open_segment = open_segment;
	job->segment = (struct segment){ .state_dir = config->state_dir,
					 .number = segment,
					 .memory_bytes = config_memory_shares(config).sorting };
	job->outputs = must_alloc(config->output_count * sizeof(*job->outputs));
	job->routes = must_alloc(config->output_count * sizeof(*job->routes));
	return job;
}

void finish_job_include(struct finish_job *job, size_t output)
{
	job->outputs[output].route = &job->routes[job->route_count++];
}

static void plan_route(struct finish_job *job, struct job_output *output,
		       const struct output_config *config)
{
	/* Someone may have cleared out old traces by removing the directory. */
	file_make_dirs(config->dir, DIR_MODE);
	for (size_t i = 0; i < config->format_count; i++)
		output->files[i] =
			(struct export_file){ .format = config->formats[i],
					      .gzip = config->compress,
					      .path = output_file_path(config, config->formats[i],
								       job->segment.started_ns,
								       job->segment.number) };
	*output->route =
		(struct export_route){ .files = output->files, .file_count = config->format_count };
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

static void move_cursors(struct finish_job *job)
{
	uint64_t next_segment = segment_after(job), first_needed = UINT64_MAX, last_passed = 0;
	struct map cursors = { 0 };

	for (size_t i = 0; i < job->config->output_count; i++) {
		struct job_output *output = &job->outputs[i];

		if (output->route && !output->route->error)
			output->next_segment = next_segment;
		map_set(&cursors, store_consumer_key(job->config->outputs[i].dir),
			output->next_segment);
		first_needed = MIN(first_needed, output->next_segment);
		last_passed = MAX(last_passed, output->next_segment);
	}
	/* While the outputs keep in step, removing the segment says it all. If saving fails, a
	 * later process only writes the same files again. */
	if (last_passed > first_needed)
		store_save_cursors(job->config->state_dir, &cursors);
	/* Its first block has the marks that are about to be removed with this one. */
	store_sync_segment(job->config->state_dir, next_segment);
	job->freed_bytes = store_remove_before(job->config->state_dir, first_needed);
	map_free(&cursors);
}

void finish_job_run(struct finish_job *job)
{
	job->error = segment_load(&job->segment);
	for (size_t i = 0; i < job->config->output_count; i++)
		if (job->outputs[i].route)
			plan_route(job, &job->outputs[i], &job->config->outputs[i]);
	if (!job->error)
		job->error =
			segment_export(&job->segment, job->routes, job->route_count, FILE_MODE);
	if (!job->error)
		move_cursors(job);
}

void finish_job_free(struct finish_job *job)
{
	for (size_t i = 0; i < job->route_count; i++)
		for (size_t file = 0; file < job->routes[i].file_count; file++)
			free((char *)job->routes[i].files[file].path);
	segment_free(&job->segment);
	free(job->outputs);
	free(job->routes);
	free(job);
	malloc_trim(0);
}
