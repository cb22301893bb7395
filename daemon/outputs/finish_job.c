#include "daemon/outputs/finish_job.h"

#include <errno.h>
#include <malloc.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/clock.h"
#include "daemon/fleet/host.h"
#include "daemon/outputs/fault_guard.h"
#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* A trigger knows when its cause arrived to this share of a segment. */
#define MOMENTS_PER_SEGMENT 8192
/* An event that arrived this long ago is in the spool. */
#define SPOOLED_AFTER_NS (500 * NS_PER_MS)
#define RETRY_NS (2 * NS_PER_SECOND)

struct finish_job *finish_job_new(const struct config *config, uint64_t segment,
				  uint64_t open_segment)
{
	struct finish_job *job = must_alloc(sizeof(*job));

	job->config = config;
	job->open_segment = open_segment;
	job->segment =
		(struct segment){ .state_dir = config->state_dir,
				  .number = segment,
				  .memory_bytes = config_memory_shares(config).sorting,
				  .carry_halvings = config_memory_shares(config).carry_halvings };
	job->outputs = must_alloc(config->output_count * sizeof(*job->outputs));
	job->routes = must_alloc(config->output_count * sizeof(*job->routes));
	job->next_due_ns = INT64_MAX;
	catalog_init(&job->sources);
	for (size_t i = 0; i < config->output_count; i++) {
		job->outputs[i].incidents =
			(struct incidents){ .config = config, .output = &config->outputs[i] };
		if (config->outputs[i].trigger.when)
			job->segment.moment_ns =
				MAX(config->rotate_every_ns / MOMENTS_PER_SEGMENT, NS_PER_MS);
	}
	return job;
}

/* No more than one `share` of what the state directory's disk has free. */
static uint64_t disk_budget(const struct config *config, uint64_t wanted_bytes, unsigned share)
{
	struct statvfs disk;

	return statvfs(config->state_dir, &disk) == 0 && disk.f_blocks
		       ? MIN(wanted_bytes, disk.f_bavail * disk.f_frsize / share)
		       : wanted_bytes;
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
		waiting_bytes > disk_budget(config,
					    (uint64_t)config->outputs[index].forward->backlog_bytes,
					    2)
			? -EDQUOT
			: host_load(config, &output->outbox.host);
}

/* The rules of an output that takes no part run all the same: the counts and the carry need them.
 */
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
		lookout_init(&output->lookout, &job->segment, config->trigger.when);
		route->watcher = &output->lookout.consumer;
	} else if (config->forward) {
		route->needs_ends = true;
		route->file_count = output->takes_part && !output->refusal;
	} else if (!config->trigger.when && output->takes_part) {
		route->file_count = output_plan_files(config, job->segment.started_ns,
						      job->segment.number, output->files);
	}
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

static void move_cursors(struct finish_job *job)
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

	/* Its first block has the marks that are about to be removed with this one. */
	store_sync_segment(config->state_dir, next_segment);
}

/* The fault may as well lie in what it starts from. */
static void set_aside(struct finish_job *job)
{
	const char *dir = job->config->state_dir;
	char *paths[] = { store_path(dir, job->segment.number, STORE_SEGMENT),
			  store_path(dir, store_carry_for(dir, job->segment.number), STORE_CARRY) };

	job->freed_bytes =
		store_bytes(dir, STORE_SEGMENT, job->segment.number, job->segment.number + 1);
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		store_set_aside(paths[i]);
		unlink(paths[i]);
		free(paths[i]);
	}
}

static void finish_segment(struct finish_job *job)
{
	const struct config *config = job->config;
	bool is_wanted = false;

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
	for (size_t i = 0; i < config->output_count; i++)
		if (job->outputs[i].refusal)
			job->routes[i].error = job->outputs[i].refusal;
	for (size_t i = 0; i < config->output_count && !job->error; i++)
		if (job->routes[i].watcher && job->outputs[i].takes_part)
			job->error = incidents_note(&job->outputs[i].incidents,
						    &job->outputs[i].lookout);
	if (!job->error)
		move_cursors(job);
	fault_guard_end();
}

/* All that arrived before this time is in the segments before `next_segment`. */
static int64_t settled_ns(const struct finish_job *job, uint64_t next_segment)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	int64_t started_ns = store_started_ns(job->config->state_dir, next_segment);

	return started_ns ? started_ns : now_ns - SPOOLED_AFTER_NS;
}

/* An event counts as written for an incident only where no other output can have counted it. */
static void write_incidents(struct finish_job *job, struct job_output *output)
{
	struct incidents *incidents = &output->incidents;
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	bool counts = output == job->outputs;

	for (size_t i = 0; i < job->config->output_count; i++)
		counts &= job->config->outputs[i].trigger.when != NULL;
	output->incident_error = incidents_write(
		incidents, job->is_last ? INT64_MAX : settled_ns(job, output->next_segment),
		output->next_segment - 1, counts ? &job->in_incidents : NULL, &job->sources);
	if (!incidents->count)
		return;

	int64_t due_ns = incidents->pending[0].to_ns + SPOOLED_AFTER_NS;

	job->next_due_ns = MIN(job->next_due_ns, due_ns > now_ns ? due_ns : now_ns + RETRY_NS);
}

/* Finished segments stay a while for snapshots, triggers and tree rules. */
static void remove_old_segments(struct finish_job *job)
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
		since_ns = MIN(since_ns, settled_ns(job, first_needed) - look_back_ns);

	uint64_t first_kept = store_first_to_look_back_on(
		config->state_dir, first_needed, since_ns,
		disk_budget(config, (uint64_t)config->spool_bytes / 2, 8));

	store_remove_before(config->state_dir, first_kept);
	if (first_kept < first_needed)
		job->next_due_ns =
			MIN(job->next_due_ns,
			    clock_ns(CLOCK_REALTIME) + MAX(look_back_ns / 4, NS_PER_SECOND));
}

void finish_job_run(struct finish_job *job)
{
	const struct config *config = job->config;

	for (size_t i = 0; i < config->output_count; i++)
		if (config->outputs[i].trigger.when)
			incidents_load(&job->outputs[i].incidents);
	if (job->segment.number)
		finish_segment(job);
	for (size_t i = 0; i < config->output_count; i++) {
		if (job->outputs[i].incidents.count && !job->error)
			write_incidents(job, &job->outputs[i]);
		if (!config->outputs[i].forward)
			job->outputs[i].holdings =
				retention_apply(&config->outputs[i], clock_ns(CLOCK_REALTIME));
	}
	remove_old_segments(job);
}

void finish_job_free(struct finish_job *job)
{
	for (size_t i = 0; i < job->config->output_count; i++) {
		for (size_t file = 0; file < CONFIG_MAX_FORMATS; file++)
			free((char *)job->outputs[i].files[file].path);
		lookout_free(&job->outputs[i].lookout);
		incidents_free(&job->outputs[i].incidents);
	}
	tally_free(&job->in_incidents);
	catalog_free(&job->sources);
	segment_free(&job->segment);
	free(job->outputs);
	free(job->routes);
	free(job);
	malloc_trim(0);
}
