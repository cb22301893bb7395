#include "daemon/outputs/finisher.h"

#include <inttypes.h>

#include "daemon/log.h"
#include "daemon/outputs/finish_job.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

#define RETRY_MS 2000

static void start_next(struct finisher *finisher);

void finisher_init(struct finisher *finisher, uv_loop_t *loop, uint64_t first_segment)
{
	const struct config *config = finisher->config;
	struct map saved = { 0 };
	uint64_t unfinished = UINT64_MAX;

	store_load_cursors(config->state_dir, &saved);
	finisher->cursors = must_alloc(config->output_count * sizeof(*finisher->cursors));
	/* An output that is new or renamed starts with what the others have not finished. */
	for (size_t i = 0; i < saved.capacity; i++)
		if (saved.slots[i].value)
			unfinished = MIN(unfinished, saved.slots[i].value);
	for (size_t i = 0; i < config->output_count; i++) {
		uint64_t next_segment = map_get(&saved, store_consumer_key(config->outputs[i].dir));

		if (!next_segment && saved.count)
			next_segment = unfinished;
		finisher->cursors[i].next_segment =
			MIN(MAX(next_segment, first_segment), finisher->first_own_segment);
	}
	map_free(&saved);
	uv_timer_init(loop, &finisher->retry_timer);
}

static void run_job(uv_work_t *work)
{
	finish_job_run(CONTAINER_OF(work, struct finish_job, work));
}

/* Says so once, however long the failure lasts. */
static void note_failure(struct finisher *finisher, struct output_cursor *cursor,
			 const struct export_route *route)
{
	const struct finish_job *job = finisher->job;

	if (!cursor->retry_at_ms && job->error)
		log_error("cannot finish segment %" PRIu64 " in %s: %s; it is kept and retried",
			  job->segment.number, job->config->state_dir, strerror(-job->error));
	else if (!cursor->retry_at_ms)
		log_error("cannot write %s: %s; its events are kept and it is retried",
			  route->files[route->failed_file].path, strerror(-route->error));
	cursor->retry_at_ms = uv_now(finisher->retry_timer.loop) + RETRY_MS;
}

static void after_job(uv_work_t *work, int status)
{
	struct finisher *finisher = work->data;
	struct finish_job *job = finisher->job;
	uint64_t freed_bytes = job->freed_bytes;

	(void)status;
	for (size_t i = 0; i < job->config->output_count; i++) {
		const struct export_route *route =
			job->outputs[i].takes_part ? &job->routes[i] : NULL;

		if (route && (job->error || route->error)) {
			note_failure(finisher, &finisher->cursors[i], route);
		} else if (route) {
			finisher->cursors[i] =
				(struct output_cursor){ .next_segment =
								job->outputs[i].next_segment };
			for (size_t file = 0; route->written && file < route->file_count; file++)
				log_info("wrote %s", route->files[file].path);
		}
		if (finisher->cursors[i].next_segment > job->segment.number && route &&
		    job->segment.number >= finisher->first_uncounted) {
			finisher->first_uncounted = job->segment.number + 1;
			ledger_add_tally(finisher->ledger, &job->segment.tally,
					 &job->segment.catalog);
			if (job->segment.damaged)
				log_warning(
					"segment %" PRIu64
					" is damaged: what was whole is written, and the rest is kept in %s/*.damaged",
					job->segment.number, job->config->state_dir);
		}
	}
	finish_job_free(job);
	finisher->job = NULL;
	start_next(finisher);
	finisher->on_progress(finisher, freed_bytes);
}

static void on_retry(uv_timer_t *timer)
{
	start_next(CONTAINER_OF(timer, struct finisher, retry_timer));
}

static bool is_ready(const struct finisher *finisher, const struct output_cursor *cursor)
{
	return cursor->retry_at_ms <= uv_now(finisher->retry_timer.loop);
}

static void start_next(struct finisher *finisher)
{
	size_t count = finisher->config->output_count;
	uint64_t segment = finisher->open_segment;

	if (finisher->job)
		return;
	for (size_t i = 0; i < count; i++)
		if (is_ready(finisher, &finisher->cursors[i]))
			segment = MIN(segment, finisher->cursors[i].next_segment);
	if (segment == finisher->open_segment) {
		if (finisher_has_failures(finisher))
			uv_timer_start(&finisher->retry_timer, on_retry, RETRY_MS, 0);
		return;
	}

	struct finish_job *job = finisher->job =
		finish_job_new(finisher->config, segment, finisher->open_segment);

	for (size_t i = 0; i < count; i++) {
		job->outputs[i].next_segment = finisher->cursors[i].next_segment;
		if (finisher->cursors[i].next_segment == segment &&
		    is_ready(finisher, &finisher->cursors[i]))
			job->outputs[i].takes_part = true;
	}
	job->segment.count_received = segment < finisher->first_own_segment;
	job->work.data = finisher;
	uv_queue_work(finisher->retry_timer.loop, &job->work, run_job, after_job);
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
		finisher->cursors[i].retry_at_ms = MIN(finisher->cursors[i].retry_at_ms, 1);
	start_next(finisher);
}

uint64_t finisher_first_needed(const struct finisher *finisher)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		first = MIN(first, finisher->cursors[i].next_segment);
	return first;
}

bool finisher_has_failures(const struct finisher *finisher)
{
	for (size_t i = 0; i < finisher->config->output_count; i++)
		if (finisher->cursors[i].retry_at_ms)
			return true;
	return false;
}

void finisher_close(struct finisher *finisher)
{
	uv_close((uv_handle_t *)&finisher->retry_timer, NULL);
	free(finisher->cursors);
}
