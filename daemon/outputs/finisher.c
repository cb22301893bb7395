#include "daemon/outputs/finisher.h"

#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/outputs/finish_job.h"
#include "daemon/outputs/job_results.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/spool/store.h"

#define MIN_SWEEP_EVERY_MS 100
#define MAX_SWEEP_EVERY_MS 60000
/* For `sweep_at_ms`: a time that has always passed. */
#define AT_ONCE_MS 1

static void start_next(struct finisher *finisher);

static uint64_t now_ms(const struct finisher *finisher)
{
	return uv_now(finisher->timer.loop);
}

/* So that even a crash in the first segment leaves word of whom the spool is for. */
static void save_cursors(const struct finisher *finisher)
{
	struct map cursors = { 0 };

	for (size_t i = 0; i < finisher->config->output_count; i++)
		map_set(&cursors, store_consumer_key(finisher->config->outputs[i].dir),
			finisher->outputs[i].next_segment);
	store_save_cursors(finisher->config->state_dir, &cursors);
	map_free(&cursors);
}

void finisher_init(struct finisher *finisher, uv_loop_t *loop, struct config *config,
		   uint64_t first_segment, struct dir_lock **locks)
{
	struct map saved = { 0 };
	uint64_t unfinished = UINT64_MAX;

	finisher->config = config_retain(config);
	finisher->outputs = must_alloc(config->output_count * sizeof(*finisher->outputs));
	finisher->sweep_at_ms = AT_ONCE_MS;
	if (!store_load_cursors(config->state_dir, &saved))
		log_error(
			"%s/cursors is damaged and set aside; files that are still in the spool are written again",
			config->state_dir);
	/* An output that is new or renamed starts with what the others have not finished. */
	for (size_t i = 0; i < saved.capacity; i++)
		if (saved.slots[i].value)
			unfinished = MIN(unfinished, saved.slots[i].value);
	for (size_t i = 0; i < config->output_count; i++) {
		uint64_t next_segment = map_get(&saved, store_consumer_key(config->outputs[i].dir));

		if (!next_segment && saved.count)
			next_segment = unfinished;
		finisher->outputs[i].next_segment =
			MIN(MAX(next_segment, first_segment), finisher->first_own_segment);
		finisher->outputs[i].dir.lock = locks[i];
		locks[i] = NULL;
	}
	if (!saved.count)
		save_cursors(finisher);
	map_free(&saved);
	uv_timer_init(loop, &finisher->timer);
}

/* Files grow old, and the windows of incidents end, while no segment comes. */
static void schedule_sweep(struct finisher *finisher, int64_t due_ns)
{
	uint64_t every_ms =
		due_ns == INT64_MAX
			? UINT64_MAX
			: (uint64_t)MAX(due_ns - finish_job_now_ns(finisher->job), 0) / NS_PER_MS +
				  10;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		if (finisher->config->outputs[i].keep.age_ns && finisher->outputs[i].held.files)
			every_ms =
				MIN(every_ms, (uint64_t)(finisher->config->outputs[i].keep.age_ns /
							 NS_PER_MS / 4));
	finisher->sweep_at_ms = every_ms == UINT64_MAX
					? 0
					: now_ms(finisher) + MAX(MIN(every_ms, MAX_SWEEP_EVERY_MS),
								 MIN_SWEEP_EVERY_MS);
}

static void after_job(uv_work_t *work, int status)
{
	struct finisher *finisher = work->data;
	struct finish_job *job = finisher->job;
	uint64_t freed_bytes = job->freed_bytes;

	(void)status;
	job_results_note(finisher, job);
	schedule_sweep(finisher, job->next_due_ns);
	finish_job_free(job);
	finisher->job = NULL;
	start_next(finisher);
	finisher->on_progress(finisher, freed_bytes);
}

static void run_job(uv_work_t *work)
{
	finish_job_run(CONTAINER_OF(work, struct finish_job, work));
}

static bool is_ready(const struct finisher *finisher, const struct output_state *output)
{
	return output->retry_at_ms <= now_ms(finisher);
}

/* The earliest segment that an output is ready for, or else the open one. */
static uint64_t next_segment(const struct finisher *finisher)
{
	uint64_t segment = finisher->open_segment;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		if (is_ready(finisher, &finisher->outputs[i]))
			segment = MIN(segment, finisher->outputs[i].next_segment);
	return segment;
}

/* A rule keeps its counts if it is still the same rule in the same place. */
static void keep_rule_counts(struct rule_counts *counts, const struct rules *old,
			     const struct rules *new)
{
	for (size_t i = 0; i < RULES_MAX; i++)
		if (i >= old->count || i >= new->count ||
		    strcmp(old->items[i].label, new->items[i].label) != 0)
			counts[i] = (struct rule_counts){ 0 };
}

static void free_outputs(struct finisher *finisher)
{
	for (size_t i = 0; i < finisher->config->output_count; i++) {
		free(finisher->outputs[i].failure);
		dir_lock_release(finisher->outputs[i].dir.lock);
		file_index_free(&finisher->outputs[i].dir.index);
	}
	free(finisher->outputs);
	config_release(finisher->config);
}

/* An output keeps its place. A new one starts where the slowest is: it may be replacing that. */
static void switch_config(struct finisher *finisher)
{
	const struct config *old = finisher->config;
	struct config *new = finisher->later[0].config;
	struct output_state *outputs = must_alloc(new->output_count * sizeof(*outputs));

	for (size_t i = 0; i < new->output_count; i++) {
		outputs[i].next_segment = finisher_first_needed(finisher);
		for (size_t k = 0; k < old->output_count; k++) {
			if (strcmp(old->outputs[k].dir, new->outputs[i].dir) != 0)
				continue;
			outputs[i] = finisher->outputs[k];
			finisher->outputs[k].failure = NULL;
			finisher->outputs[k].dir = (struct output_dir){ 0 };
			keep_rule_counts(outputs[i].rule_counts, &old->outputs[k].rules,
					 &new->outputs[i].rules);
		}
	}
	keep_rule_counts(finisher->rule_counts, &old->rules, &new->rules);
	free_outputs(finisher);
	finisher->config = new;
	finisher->outputs = outputs;
	finisher->sweep_at_ms = AT_ONCE_MS;
	memmove(finisher->later, finisher->later + 1,
		--finisher->later_count * sizeof(*finisher->later));
}

static void on_timer(uv_timer_t *timer)
{
	start_next(CONTAINER_OF(timer, struct finisher, timer));
}

static void wait_for_timer(struct finisher *finisher)
{
	uint64_t due_ms = finisher->sweep_at_ms ? finisher->sweep_at_ms : UINT64_MAX;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		if (!is_ready(finisher, &finisher->outputs[i]))
			due_ms = MIN(due_ms, finisher->outputs[i].retry_at_ms);
	if (due_ms != UINT64_MAX)
		uv_timer_start(&finisher->timer, on_timer, due_ms - now_ms(finisher), 0);
}

static void start_next(struct finisher *finisher)
{
	if (finisher->job || !finisher->open_segment)
		return;
	while (finisher->later_count && next_segment(finisher) >= finisher->later[0].first_segment)
		switch_config(finisher);

	uint64_t segment = next_segment(finisher);
	bool has_segment = segment < finisher->open_segment;

	if (!has_segment && (!finisher->sweep_at_ms || finisher->sweep_at_ms > now_ms(finisher))) {
		wait_for_timer(finisher);
		return;
	}

	struct finish_job *job = finisher->job =
		finish_job_new(finisher->config, has_segment ? segment : 0, finisher->open_segment);

	for (size_t i = 0; i < finisher->config->output_count; i++) {
		job->outputs[i].dir = &finisher->outputs[i].dir;
		job->outputs[i].next_segment = finisher->outputs[i].next_segment;
		job->outputs[i].is_failing = finisher->outputs[i].failure;
		job->outputs[i].takes_part = has_segment &&
					     finisher->outputs[i].next_segment == segment &&
					     is_ready(finisher, &finisher->outputs[i]);
	}
	job->segment.count_received = segment < finisher->first_own_segment;
	job->memory = &finisher->memory;
	job->steps = *finisher->steps;
	job->boot_shift_ns = *finisher->boot_shift_ns;
	job->is_last = finisher->is_concluding;
	job->work.data = finisher;
	uv_queue_work(finisher->timer.loop, &job->work, run_job, after_job);
}

void finisher_configure(struct finisher *finisher, struct config *config, uint64_t first_segment)
{
	/* One that no segment came under is passed over. */
	if (finisher->later_count &&
	    finisher->later[finisher->later_count - 1].first_segment == first_segment)
		config_release(finisher->later[--finisher->later_count].config);
	ARRAY_RESERVE(finisher->later, finisher->later_capacity, finisher->later_count + 1);
	finisher->later[finisher->later_count++] =
		(struct later_config){ config_retain(config), first_segment };
	start_next(finisher);
}

void finisher_segments_closed(struct finisher *finisher, uint64_t open_segment)
{
	if (open_segment == finisher->open_segment)
		return;
	finisher->open_segment = open_segment;
	start_next(finisher);
}

void finisher_retry_now(struct finisher *finisher)
{
	for (size_t i = 0; i < finisher->config->output_count; i++)
		finisher->outputs[i].retry_at_ms = 0;
	start_next(finisher);
}

bool finisher_conclude(struct finisher *finisher)
{
	if (!finisher->is_concluding) {
		finisher->is_concluding = true;
		finisher->sweep_at_ms = AT_ONCE_MS;
		start_next(finisher);
	}
	return !finisher->job;
}

uint64_t finisher_first_needed(const struct finisher *finisher)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		first = MIN(first, finisher->outputs[i].next_segment);
	return first;
}

bool finisher_has_failures(const struct finisher *finisher)
{
	for (size_t i = 0; i < finisher->config->output_count; i++)
		if (finisher->outputs[i].failure)
			return true;
	return false;
}

bool finisher_has_tried(const struct finisher *finisher, uint64_t segment, const char **failure)
{
	for (size_t i = 0; i < finisher->config->output_count; i++) {
		const struct output_state *output = &finisher->outputs[i];

		if (output->next_segment < segment && !output->retry_at_ms)
			return false;
		if (output->next_segment < segment)
			*failure = output->failure;
	}
	return true;
}

void finisher_close(struct finisher *finisher)
{
	uv_close((uv_handle_t *)&finisher->timer, NULL);
	free_outputs(finisher);
	while (finisher->later_count)
		config_release(finisher->later[--finisher->later_count].config);
	free(finisher->later);
	if (finisher->memory.checkpoint_number)
		close(finisher->memory.checkpoint_fd);
}
