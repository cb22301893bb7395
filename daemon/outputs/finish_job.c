#include "daemon/outputs/finish_job.h"

#include <errno.h>
#include <malloc.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/outputs/disk_space.h"
#include "daemon/outputs/fault_guard.h"
#include "daemon/outputs/file_names.h"
#include "daemon/outputs/host.h"
#include "daemon/outputs/spool_upkeep.h"
#include "lib/base/alloc.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* A trigger knows when its cause arrived to this share of a segment. */
#define BUCKETS_PER_SEGMENT 8192

struct finish_job *finish_job_new(const struct config *config, uint64_t segment,
				  uint64_t open_segment)
{
	struct finish_job *job = must_alloc(sizeof(*job));

	job->config = config;
	job->open_segment = open_segment;
	job->segment = (struct segment){ .state_dir = config->state_dir,
					 .number = segment,
					 .memory_bytes = config_memory_shares(config).sorting,
					 .checkpoint_halvings =
						 config_memory_shares(config).checkpoint_halvings };
	job->outputs = must_alloc(config->output_count * sizeof(*job->outputs));
	job->routes = must_alloc(config->output_count * sizeof(*job->routes));
	job->next_due_ns = INT64_MAX;
	catalog_init(&job->sources);
	for (size_t i = 0; i < config->output_count; i++) {
		job->outputs[i].incidents = (struct incidents){ .config = config,
								.output = &config->outputs[i],
								.steps = &job->steps };
		if (config->outputs[i].trigger.when)
			job->segment.bucket_ns =
				MAX(config->rotate_every_ns / BUCKETS_PER_SEGMENT, NS_PER_MS);
	}
	return job;
}

static void plan_outbox(struct finish_job *job, size_t index)
{
	const struct config *config = job->config;
	struct job_output *output = &job->outputs[index];
	uint64_t waiting_bytes = store_bytes(config->state_dir, STORE_OUTBOX, 0, UINT64_MAX);

	output->outbox.segment = job->segment.number;
	output->files[0] = (struct export_file){
		.format = &outbox_format,
		.path = store_path(config->state_dir, job->segment.number, STORE_OUTBOX),
		.sink = &output->outbox,
	};
	output->refusal =
		waiting_bytes > spool_disk_budget(
					config,
					(uint64_t)config->outputs[index].forward->backlog_bytes, 2)
			? -EDQUOT
			: host_update(config, &job->memory->host);
	output->outbox.host = job->memory->host;
	if (!output->refusal)
		output->refusal =
			host_read_run(config->state_dir, job->segment.number, &output->outbox.run);
}

/* An output's rules run even if it takes no part: the counts and the checkpoint need them. */
static void plan_route(struct finish_job *job, size_t index)
{
	const struct output_config *config = &job->config->outputs[index];
	struct job_output *output = &job->outputs[index];
	struct export_route *route = &job->routes[index];

	*route = (struct export_route){ .files = output->files,
					.rules = &config->rules,
					.rule_counts = output->rule_counts,
					.key = store_consumer_key(config->dir) };
	if (config->trigger.when && job->segment.timeline) {
		trigger_matcher_init(&output->trigger_matcher, &job->segment, config->trigger.when);
		route->watcher = &output->trigger_matcher.consumer;
	} else if (config->forward) {
		route->needs_ends = true;
		route->file_count = output->takes_part && !output->refusal;
	} else if (!config->trigger.when && output->takes_part) {
		route->file_count = output_plan_files(config, job->segment.started_ns,
						      job->segment.number, output->files);
		if (output->refusal)
			route->file_count = 0;
	}
}

/* The fault may as well lie in what it starts from. */
static void set_aside(struct finish_job *job)
{
	const char *dir = job->config->state_dir;
	char *paths[] = { store_path(dir, job->segment.number, STORE_SEGMENT),
			  store_path(dir, store_checkpoint_for(dir, job->segment.number),
				     STORE_CHECKPOINT) };

	job->freed_bytes =
		store_bytes(dir, STORE_SEGMENT, job->segment.number, job->segment.number + 1);
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		store_set_aside(paths[i]);
		unlink(paths[i]);
		free(paths[i]);
	}
}

static void restore_checkpoint(struct job_memory *memory)
{
	char *path =
		store_path(memory->state_dir->path, memory->checkpoint_number, STORE_CHECKPOINT);
	struct stat held;

	if (memory->checkpoint_number && fstat(memory->checkpoint_fd, &held) == 0 &&
	    !held.st_nlink && access(path, F_OK) < 0)
		block_file_copy(memory->checkpoint_fd, (uint64_t)held.st_size, path);
	free(path);
}

static void hold_checkpoint(struct job_memory *memory, uint64_t number)
{
	int fd = number >= memory->checkpoint_number
			 ? store_open(memory->state_dir->path, number, STORE_CHECKPOINT)
			 : -1;

	if (fd < 0)
		return;
	if (memory->checkpoint_number)
		close(memory->checkpoint_fd);
	memory->checkpoint_fd = fd;
	memory->checkpoint_number = number;
}

/* It takes two such failures in a row, since a full disk may have been freed just now. */
static bool is_oversized(const struct finish_job *job, size_t index)
{
	const struct job_output *output = &job->outputs[index];
	bool was = output->dir->oversized_segment == job->segment.number;
	bool is = output->error == -EFBIG ||
		  (output->error == -ENOSPC &&
		   disks_are_too_small(job->config, &job->config->outputs[index]));

	output->dir->oversized_segment = is ? job->segment.number : 0;
	return is && was;
}

static void finish_segment(struct finish_job *job)
{
	const struct config *config = job->config;
	struct stat status = store_status(config->state_dir, job->segment.number, STORE_SEGMENT);
	bool is_wanted = false, gives_up = false;

	job->is_missing = !status.st_nlink;
	job->segment_bytes = (uint64_t)status.st_size;
	restore_checkpoint(job->memory);
	job->is_set_aside = fault_guard_begin(config->state_dir, job->segment.number) >=
			    FAULTS_BEFORE_SETTING_ASIDE;
	if (job->is_set_aside)
		set_aside(job);
	for (size_t i = 0; i < config->output_count; i++) {
		if (config->outputs[i].forward && job->outputs[i].takes_part)
			plan_outbox(job, i);
		is_wanted |= job->outputs[i].takes_part && !job->outputs[i].refusal;
	}
	job->error = is_wanted ? segment_load(&job->segment) : 0;
	for (size_t i = 0; i < config->output_count; i++)
		plan_route(job, i);
	if (!job->error)
		job->error =
			segment_export(&job->segment, job->routes, config->output_count,
				       (struct export_options){ .rules = &config->rules,
								.rule_counts = job->rule_counts,
								.mode = OUTPUT_FILE_MODE });
	for (size_t i = 0; i < config->output_count && !job->error; i++)
		if (job->routes[i].watcher && job->outputs[i].takes_part)
			job->error = incidents_note(&job->outputs[i].incidents,
						    &job->outputs[i].trigger_matcher);
	for (size_t i = 0; i < config->output_count; i++) {
		struct job_output *output = &job->outputs[i];

		output->error = output->refusal ? output->refusal
				: job->error    ? job->error
						: job->routes[i].error;
		output->gives_up = output->takes_part && is_oversized(job, i);
		gives_up |= output->gives_up;
	}
	if (!job->error || gives_up)
		spool_move_cursors(job);
	hold_checkpoint(job->memory, job->segment.number + 1);
	fault_guard_end();
}

/* An event counts as written for an incident only where no other output can have counted it. */
static void write_incidents(struct finish_job *job, struct job_output *output)
{
	struct incidents *incidents = &output->incidents;
	int64_t now_ns = finish_job_now_ns(job);
	bool counts = output == job->outputs;

	for (size_t i = 0; i < job->config->output_count; i++)
		counts &= job->config->outputs[i].trigger.when != NULL;
	output->incident_error =
		output->dir_error
			? output->dir_error
			: incidents_write(incidents,
					  job->is_last
						  ? INT64_MAX
						  : spool_settled_ns(job, output->next_segment),
					  output->next_segment - 1,
					  counts ? &job->in_incidents : NULL, &job->sources);
	if (!incidents->count)
		return;

	int64_t due_ns = incidents_shifted(incidents, 0).to_ns + SPOOLED_AFTER_NS;

	job->next_due_ns = MIN(job->next_due_ns,
			       due_ns > now_ns ? due_ns : now_ns + FINISH_RETRY_MS * NS_PER_MS);
}

/* Someone may have cleared out old traces by removing the directory. */
static void prepare_dir(struct job_output *output, const struct output_config *config)
{
	output->dir_error = dir_lock_take(&output->dir->lock, config->dir, OUTPUT_DIR_MODE);
	/* A trigger goes on noting incidents, which wait. */
	output->refusal = config->trigger.when ? 0 : output->dir_error;
	file_index_check(&output->dir->index, config->dir);
}

static void apply_retention(const struct finish_job *job, struct job_output *output,
			    const struct output_config *config)
{
	const struct buffer *paths = &output->incidents.paths;

	for (size_t i = 0; i < CONFIG_MAX_FORMATS && output->files[i].path; i++)
		file_index_add(&output->dir->index, output->files[i].path);
	for (size_t at = 0; at < paths->len; at += strlen(paths->data + at) + 1)
		file_index_add(&output->dir->index, paths->data + at);
	output->holdings = retention_apply(&output->dir->index, config, job->open_segment,
					   clock_ns(CLOCK_REALTIME));
}

void finish_job_run(struct finish_job *job)
{
	const struct config *config = job->config;
	int state_error = state_dir_restore(job->memory->state_dir);

	for (size_t i = 0; i < config->output_count; i++) {
		if (!config->outputs[i].forward)
			prepare_dir(&job->outputs[i], &config->outputs[i]);
		if (config->outputs[i].trigger.when)
			incidents_load(&job->outputs[i].incidents);
		job->outputs[i].error = state_error;
	}
	job->error = state_error;
	if (state_error)
		return;
	if (job->segment.number)
		finish_segment(job);
	for (size_t i = 0; i < config->output_count; i++) {
		struct job_output *output = &job->outputs[i];

		if (output->incidents.count && !job->error)
			write_incidents(job, output);
		if (!config->outputs[i].forward && !output->dir_error)
			apply_retention(job, output, &config->outputs[i]);
	}
	spool_remove_old(job);
}

void finish_job_free(struct finish_job *job)
{
	for (size_t i = 0; i < job->config->output_count; i++) {
		for (size_t file = 0; file < CONFIG_MAX_FORMATS; file++)
			free((char *)job->outputs[i].files[file].path);
		trigger_matcher_free(&job->outputs[i].trigger_matcher);
		incidents_free(&job->outputs[i].incidents);
	}
	source_counts_free(&job->in_incidents);
	catalog_free(&job->sources);
	segment_free(&job->segment);
	free(job->outputs);
	free(job->routes);
	free(job);
	malloc_trim(0);
}
