#include "daemon/outputs/scheduler.h"

#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/outputs/cursors.h"
#include "daemon/outputs/disk_space.h"
#include "daemon/outputs/segment_choice.h"
#include "lib/base/alloc.h"

/* The next pass waits this long for a delivery, so that its output can share that pass too. */
#define SHARING_WAIT_MS 1000
/* How often a running delivery is checked for a hang. */
#define WATCH_MS 250
/* Special values for a deadline in milliseconds. */
#define AT_ONCE_MS 1
#define NEVER_MS UINT64_MAX
/* The `live_offset` after a step that failed. */
#define LIVE_FAILED UINT64_MAX

static void advance(struct scheduler *scheduler);

static uint64_t now_ms(const struct scheduler *scheduler)
{
	return uv_now(scheduler->timer.loop);
}

static bool has_come(const struct scheduler *scheduler, uint64_t at_ms)
{
	return at_ms && at_ms <= now_ms(scheduler);
}

/* The view borrows its `config`. */
static struct spool_view view_of(const struct scheduler *scheduler)
{
	return (struct spool_view){ .config = scheduler->outputs.config,
				    .dir = scheduler->state_dir,
				    .open_segment = scheduler->open_segment,
				    .last_span_segment = *scheduler->last_span_segment,
				    .steps = *scheduler->steps,
				    .boot_shift_ns = *scheduler->boot_shift_ns,
				    .is_last = scheduler->is_concluding };
}

void scheduler_init(struct scheduler *scheduler, uint64_t first_segment)
{
	uv_loop_t *loop = scheduler->outputs.context->loop;

	cursors_load(&scheduler->outputs, first_segment, scheduler->first_own_segment);
	scheduler->first_saved = output_set_first_needed(&scheduler->outputs);
	scheduler->cleanup_at_ms = first_segment < scheduler->first_own_segment ? AT_ONCE_MS : 0;
	scheduler->maps = pass_maps_new();
	scheduler->worker = worker_new(loop, "pass");
	worker_start(scheduler->worker);
	uv_timer_init(loop, &scheduler->timer);
}

static void end_step(struct scheduler *scheduler, uint64_t freed_bytes)
{
	advance(scheduler);
	scheduler->on_progress(scheduler, freed_bytes);
}

static struct delivery *new_delivery(struct scheduler *scheduler, struct output *output,
				     bool takes_part)
{
	struct delivery *delivery = must_alloc(output->kind->delivery_bytes);

	delivery->output = takes_part ? output : NULL;
	delivery->settings = output->settings;
	delivery->spool = view_of(scheduler);
	delivery->cursor = output->cursor;
	config_retain(delivery->spool.config);
	output->is_busy |= takes_part;
	return delivery;
}

static void release_pass(struct pass *pass)
{
	if (!pass || --pass->references)
		return;
	named_counts_free(&pass->counts);
	free(pass);
}

static void free_delivery(struct delivery *delivery)
{
	release_pass(delivery->pass);
	config_release(delivery->spool.config);
	free(delivery);
}

static void deliver(struct task *task)
{
	struct delivery *delivery = CONTAINER_OF(task, struct delivery, task);
	const struct output_kind *kind = output_kind_of(delivery->settings);

	if (kind->deliver)
		kind->deliver(delivery);
	delivery->is_oversized =
		delivery->segment &&
		(delivery->err == -EFBIG ||
		 (delivery->err == -ENOSPC &&
		  disks_are_too_small(delivery->spool.config, delivery->settings)));
}

static void after_delivery(struct task *task)
{
	struct delivery *delivery = CONTAINER_OF(task, struct delivery, task);
	struct output *output = delivery->output;
	struct scheduler *scheduler = output->scheduler;

	/* The scheduler was closed while this delivery hung, and the process is exiting. */
	if (!scheduler->outputs.count)
		return;
	if (output->is_hung)
		log_info("%s answers again", delivery->settings->dir);
	output->is_busy = output->is_hung = false;
	output->delivering_since_ms = 0;
	output->sweep_at_ms =
		delivery->sweep_after_ms ? now_ms(scheduler) + delivery->sweep_after_ms : 0;
	if (results_note(&scheduler->results, &scheduler->outputs, delivery))
		scheduler->on_too_large(scheduler, delivery->pass->segment_bytes);
	/* Retries that overlap would keep a stop from ever finding the outputs idle. */
	if (scheduler->is_stopping && output->retry_at_ms)
		output->retry_at_ms = NEVER_MS;
	/* The check does not count if a reload changed the settings meanwhile. */
	output->is_checked &= delivery->settings == output->settings;
	if (output->cursor != output->saved_cursor || output->failure)
		scheduler->cleanup_at_ms = AT_ONCE_MS;
	if (output->is_retired)
		output_free(output);
	free_delivery(delivery);
	end_step(scheduler, 0);
}

static void start_delivery(struct scheduler *scheduler, struct delivery *delivery)
{
	delivery->output->scheduler = scheduler;
	delivery->output->delivering_since_ms = now_ms(scheduler);
	worker_submit(delivery->output->worker, &delivery->task, deliver, after_delivery);
}

static void run_pass(struct task *task)
{
	pass_run(CONTAINER_OF(task, struct pass, task));
}

static void after_pass(struct task *task)
{
	struct pass *pass = CONTAINER_OF(task, struct pass, task);
	struct scheduler *scheduler = CONTAINER_OF(pass->checkpoint, struct scheduler, checkpoint);

	scheduler->is_busy = false;
	if (pass->next_match_ns != INT64_MAX)
		scheduler->on_match_expected(scheduler, pass->next_match_ns);
	for (size_t i = 0; i < scheduler->outputs.count; i++) {
		if (pass->deliveries[i]->output)
			start_delivery(scheduler, pass->deliveries[i]);
		else
			free_delivery(pass->deliveries[i]);
	}
	release_pass(pass);
	advance(scheduler);
}

static bool is_due(const struct scheduler *scheduler, const struct output *output)
{
	struct spool_view spool = { .boot_shift_ns = *scheduler->boot_shift_ns };

	return output->due_ns != OUTPUT_DUE_NEVER && output->due_ns <= spool_now_ns(&spool);
}

/* Does nothing if no output has work. */
static void start_pass(struct scheduler *scheduler)
{
	/* Later segments wait for their own configuration. */
	uint64_t end = MIN(scheduler->open_segment,
			   scheduler->later_count ? scheduler->later[0].first_segment : UINT64_MAX);
	uint64_t segment = choose_segment(&scheduler->outputs, scheduler->open_segment, end,
					  &scheduler->was_retry);
	bool is_wanted = segment;

	EACH_OUTPUT(output, &scheduler->outputs)
		is_wanted |= output_is_ready(output) && is_due(scheduler, output);
	if (!is_wanted)
		return;

	struct pass *pass = must_alloc(sizeof(*pass));
	struct delivery **slot = pass->deliveries;

	pass->spool = view_of(scheduler);
	pass->checkpoint = &scheduler->checkpoint;
	pass->maps = scheduler->maps;
	pass->requests = scheduler->requests;
	pass->segment = segment;
	pass->is_inherited = segment && segment < scheduler->first_own_segment;
	pass->references = 1;
	pass->next_match_ns = INT64_MAX;
	EACH_OUTPUT(output, &scheduler->outputs) {
		bool takes_segment =
			output_is_ready(output) && segment && output->cursor == segment;
		struct delivery *delivery = new_delivery(
			scheduler, output,
			takes_segment || (output_is_ready(output) && is_due(scheduler, output)));

		delivery->segment = takes_segment ? segment : 0;
		delivery->pass = pass;
		pass->references++;
		*slot++ = delivery;
	}
	scheduler->is_busy = true;
	worker_submit(scheduler->worker, &pass->task, run_pass, after_pass);
}

struct live_task {
	struct task task;
	struct scheduler *scheduler;
	uint64_t end_offset;
	struct delivery *deliveries[CONFIG_MAX_OUTPUTS];
	size_t count;
};

/* A segment that a reload's rules apply to waits for them. */
static bool wants_live_step(const struct scheduler *scheduler, const struct output *output)
{
	uint64_t offset = output->live_segment == output->cursor ? output->live_offset : 0;
	bool has_spans = scheduler->synced_offset > offset &&
			 output->cursor <= *scheduler->last_span_segment;

	return output->is_live && output_is_ready(output) && !output->failure &&
	       !scheduler->is_stopping && !scheduler->later_count &&
	       output->cursor == scheduler->open_segment && offset != LIVE_FAILED &&
	       (has_spans || output->wants_step);
}

static void run_live_step(struct task *task)
{
	struct live_task *step = CONTAINER_OF(task, struct live_task, task);
	struct frame_mapper *mapper =
		pass_maps_begin(step->scheduler->maps, &step->deliveries[0]->spool);

	for (size_t i = 0; i < step->count; i++) {
		struct delivery *delivery = step->deliveries[i];

		delivery->spool.frame_mapper = mapper;
		output_kind_of(delivery->settings)->advance(delivery, step->end_offset);
	}
	pass_maps_end(step->scheduler->maps);
}

static void after_live_step(struct task *task)
{
	struct live_task *step = CONTAINER_OF(task, struct live_task, task);
	struct scheduler *scheduler = step->scheduler;

	for (size_t i = 0; i < step->count; i++) {
		struct delivery *delivery = step->deliveries[i];
		struct output *output = delivery->output;

		if (delivery->err)
			log_warning("%s; its spans wait for the next rotation",
				    delivery->error.text);
		output->is_busy = false;
		output->live_segment = delivery->segment;
		output->live_offset = delivery->err ? LIVE_FAILED : step->end_offset;
		output->live_at_ms = now_ms(scheduler) + output->kind->live_pause_ms;
		output->kind->report(delivery);
		free_delivery(delivery);
	}
	free(step);
	scheduler->is_busy = false;
	end_step(scheduler, 0);
}

/* Does nothing if it is too soon, or no output has new blocks to read. */
static void start_live_step(struct scheduler *scheduler)
{
	struct live_task step = { .scheduler = scheduler, .end_offset = scheduler->synced_offset };

	if (scheduler->is_busy)
		return;
	EACH_OUTPUT(output, &scheduler->outputs) {
		if (!wants_live_step(scheduler, output) || now_ms(scheduler) < output->live_at_ms)
			continue;
		output->wants_step = false;
		step.deliveries[step.count] = new_delivery(scheduler, output, true);
		step.deliveries[step.count++]->segment = output->cursor;
	}
	if (!step.count)
		return;

	struct live_task *copy = must_alloc(sizeof(*copy));

	*copy = step;
	scheduler->is_busy = true;
	worker_submit(scheduler->worker, &copy->task, run_live_step, after_live_step);
}

static void run_cleanup(struct task *task)
{
	cleanup_run(CONTAINER_OF(task, struct cleanup, task));
}

static void after_cleanup(struct task *task)
{
	struct scheduler *scheduler = CONTAINER_OF(task, struct scheduler, cleanup.task);
	const struct cleanup *cleanup = &scheduler->cleanup;
	const uint64_t *cursor = cleanup->cursors;

	scheduler->is_busy = false;
	EACH_OUTPUT(output, &scheduler->outputs) {
		uint64_t skipped = *cursor - MIN(output->cursor, *cursor);

		if (skipped && !output->skipped_segments)
			log_error(
				"%s has been failing for as long as the spool can hold; it loses its oldest segments, so that the other outputs can go on",
				output->settings->dir);
		output->skipped_segments += skipped;
		output->cursor += skipped;
		output->saved_cursor = *cursor++;
	}
	scheduler->first_saved = cleanup->first_needed;
	scheduler->oldest_spooled_ns = cleanup->oldest_ns;
	if (!scheduler->cleanup_at_ms && cleanup->again_after_ms)
		scheduler->cleanup_at_ms = now_ms(scheduler) + cleanup->again_after_ms;
	end_step(scheduler, cleanup->freed_bytes);
}

static void start_cleanup(struct scheduler *scheduler)
{
	struct cleanup *cleanup = &scheduler->cleanup;

	*cleanup = (struct cleanup){ .spool = view_of(scheduler),
				     .first_needed = scheduler->first_saved };
	for (size_t i = 0; i < scheduler->outputs.count; i++) {
		const struct output *output = scheduler->outputs.items[i];

		cleanup->cursors[i] = output->cursor;
		cleanup->is_failing[i] = output->failure || output->is_hung;
		cleanup->saves_cursors |= output->cursor != output->saved_cursor;
	}
	scheduler->cleanup_at_ms = 0;
	scheduler->is_busy = true;
	worker_submit(scheduler->worker, &cleanup->task, run_cleanup, after_cleanup);
}

/* An output is checked when it is new, and before each retry, so that no pass is wasted on it. */
static bool wants_sweep(const struct scheduler *scheduler, const struct output *output)
{
	if (output->is_busy)
		return false;
	if (output->is_checked)
		return has_come(scheduler, output->sweep_at_ms);
	return !output->retry_at_ms || has_come(scheduler, output->retry_at_ms);
}

/* Returns whether the next pass should wait for any delivery. */
static bool start_sweeps(struct scheduler *scheduler)
{
	bool must_wait = false;

	EACH_OUTPUT(output, &scheduler->outputs) {
		if (wants_sweep(scheduler, output)) {
			output->retry_at_ms = 0;
			start_delivery(scheduler, new_delivery(scheduler, output, true));
		}
		must_wait |= output->delivering_since_ms &&
			     now_ms(scheduler) < output->delivering_since_ms + SHARING_WAIT_MS;
	}
	return must_wait;
}

/* Switches to the next configuration once all outputs have written the segments before it. Outputs
 * that fail or hang are not waited for. Returns whether it switched. */
static bool switch_config(struct scheduler *scheduler)
{
	if (!scheduler->later_count ||
	    earliest_ready_segment(&scheduler->outputs, scheduler->open_segment, false) <
		    scheduler->later[0].first_segment)
		return false;
	EACH_OUTPUT(output, &scheduler->outputs)
		if (output->is_busy && !output->is_hung && !output->failure &&
		    output->cursor < scheduler->later[0].first_segment)
			return false;
	output_set_configure(&scheduler->outputs, scheduler->later[0].config);
	config_release(scheduler->later[0].config);
	memmove(scheduler->later, scheduler->later + 1,
		--scheduler->later_count * sizeof(*scheduler->later));
	scheduler->cleanup_at_ms = AT_ONCE_MS;
	return true;
}

static void on_timer(uv_timer_t *timer)
{
	struct scheduler *scheduler = CONTAINER_OF(timer, struct scheduler, timer);

	EACH_OUTPUT(output, &scheduler->outputs) {
		struct error error;

		if (output->is_hung || !worker_is_hung(output->worker))
			continue;
		output->is_hung = true;
		/* The spool may be full by now, and then no other output would start a cleanup. */
		scheduler->cleanup_at_ms = AT_ONCE_MS;
		log_error("%s; its events are kept, and the other outputs go on",
			  output_hang(output, &error));
	}
	end_step(scheduler, 0);
}

static void sooner(uint64_t *next_ms, uint64_t at_ms)
{
	*next_ms = at_ms ? MIN(*next_ms, at_ms) : *next_ms;
}

/* While the worker is busy or the next pass waits, only deliveries need watching. */
static void start_timer(struct scheduler *scheduler, bool is_waiting)
{
	struct spool_view spool = { .boot_shift_ns = *scheduler->boot_shift_ns };
	uint64_t now = now_ms(scheduler), next_ms = NEVER_MS;

	sooner(&next_ms, is_waiting ? 0 : scheduler->cleanup_at_ms);
	EACH_OUTPUT(output, &scheduler->outputs) {
		if (output->is_busy)
			sooner(&next_ms, output->delivering_since_ms ? now + WATCH_MS : 0);
		else
			sooner(&next_ms,
			       output->is_checked ? output->sweep_at_ms : output->retry_at_ms);
		if (!scheduler->is_busy && wants_live_step(scheduler, output))
			sooner(&next_ms, MAX(output->live_at_ms, AT_ONCE_MS));
		if (!is_waiting && output_is_ready(output) && output->due_ns != OUTPUT_DUE_NEVER)
			sooner(&next_ms,
			       now + 1 +
				       (uint64_t)MAX(output->due_ns - spool_now_ns(&spool), 0) /
					       NS_PER_MS);
	}
	if (next_ms == NEVER_MS)
		uv_timer_stop(&scheduler->timer);
	else
		uv_timer_start(&scheduler->timer, on_timer, next_ms - MIN(now, next_ms), 0);
}

static void advance(struct scheduler *scheduler)
{
	bool is_waiting;

	if (!scheduler->open_segment)
		return;
	do
		is_waiting = start_sweeps(scheduler) || scheduler->is_busy;
	while (!is_waiting && switch_config(scheduler));
	start_live_step(scheduler);
	is_waiting |= scheduler->is_busy;
	if (!is_waiting && has_come(scheduler, scheduler->cleanup_at_ms))
		start_cleanup(scheduler);
	else if (!is_waiting)
		start_pass(scheduler);
	start_timer(scheduler, is_waiting || scheduler->is_busy);
}

void scheduler_configure(struct scheduler *scheduler, struct config *config, uint64_t first_segment)
{
	/* A waiting configuration that would apply to no segment is dropped. */
	if (scheduler->later_count &&
	    scheduler->later[scheduler->later_count - 1].first_segment == first_segment)
		config_release(scheduler->later[--scheduler->later_count].config);
	ARRAY_RESERVE(scheduler->later, scheduler->later_capacity, scheduler->later_count + 1);
	scheduler->later[scheduler->later_count++] =
		(struct later_config){ config_retain(config), first_segment };
	advance(scheduler);
}

void scheduler_spool_synced(struct scheduler *scheduler, uint64_t open_segment, uint64_t offset)
{
	bool has_news =
		open_segment != scheduler->open_segment ||
		(offset != scheduler->synced_offset && scheduler_has_live_outputs(scheduler));

	scheduler->open_segment = open_segment;
	scheduler->synced_offset = offset;
	if (has_news)
		advance(scheduler);
}

void scheduler_wake(struct scheduler *scheduler)
{
	advance(scheduler);
}

void scheduler_retry_now(struct scheduler *scheduler)
{
	EACH_OUTPUT(output, &scheduler->outputs)
		output->retry_at_ms = 0;
	advance(scheduler);
}

static bool is_given_up_on(const struct output *output)
{
	return worker_busy_ms(output->worker) >= SCHEDULER_PATIENCE_MS;
}

bool scheduler_conclude(struct scheduler *scheduler)
{
	bool is_idle = !scheduler->is_busy;

	scheduler->is_stopping = true;
	EACH_OUTPUT(output, &scheduler->outputs)
		is_idle &= !output->is_busy || is_given_up_on(output);
	if (!is_idle || scheduler->is_concluding)
		return is_idle;
	scheduler->is_concluding = true;
	scheduler->cleanup_at_ms = AT_ONCE_MS;
	EACH_OUTPUT(output, &scheduler->outputs)
		if (output->waiting_count)
			output->due_ns = OUTPUT_DUE_NOW;
	advance(scheduler);
	return scheduler_conclude(scheduler);
}

bool scheduler_is_configured(const struct scheduler *scheduler)
{
	EACH_OUTPUT(output, &scheduler->outputs)
		if (!output->is_checked && !output->failure && !output->is_hung)
			return false;
	return !scheduler->later_count;
}

bool scheduler_has_live_outputs(const struct scheduler *scheduler)
{
	EACH_OUTPUT(output, &scheduler->outputs)
		if (output->is_live)
			return true;
	return false;
}

bool scheduler_has_failures(const struct scheduler *scheduler)
{
	EACH_OUTPUT(output, &scheduler->outputs)
		if ((output->failure || output->is_hung) &&
		    (output->cursor < scheduler->open_segment || output->waiting_count))
			return true;
	return false;
}

bool scheduler_has_tried(const struct scheduler *scheduler, uint64_t segment, struct error *failure)
{
	failure->text[0] = '\0';
	EACH_OUTPUT(output, &scheduler->outputs) {
		if (output->saved_cursor >= segment && output->due_ns != OUTPUT_DUE_NOW)
			continue;
		if (output->retry_at_ms)
			error_set(failure, 0, "%s", output->failure);
		else if (is_given_up_on(output))
			output_hang(output, failure);
		else
			return false;
	}
	return true;
}

static void end_passes(struct task *task)
{
	struct scheduler *scheduler = CONTAINER_OF(task, struct scheduler, cleanup.task);

	held_checkpoint_close(&scheduler->checkpoint);
	pass_maps_free(scheduler->maps);
}

void scheduler_close(struct scheduler *scheduler)
{
	uv_close((uv_handle_t *)&scheduler->timer, NULL);
	output_set_close(&scheduler->outputs);
	worker_submit(scheduler->worker, &scheduler->cleanup.task, end_passes, NULL);
	worker_close(scheduler->worker);
	while (scheduler->later_count)
		config_release(scheduler->later[--scheduler->later_count].config);
	free(scheduler->later);
}
