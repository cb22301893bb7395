#include "daemon/outputs/queued_output.h"

#include <errno.h>

#include "lib/base/file.h"
#include "lib/spool/store.h"

static struct queued_output *output_of(struct output *output)
{
	return CONTAINER_OF(output, struct queued_output, output);
}

bool queued_takes_segment(const struct delivery *delivery)
{
	return delivery->segment && !delivery->err &&
	       !queue_has_segment(output_of(delivery->output)->queue, delivery->segment);
}

bool queued_admits(struct delivery *delivery, int64_t backlog_bytes)
{
	struct queue *queue = output_of(delivery->output)->queue;

	if (!queued_takes_segment(delivery))
		return false;
	if (queue_backlog(queue).bytes <=
	    spool_disk_budget(&delivery->spool, (uint64_t)backlog_bytes, 2))
		return true;
	if (delivery->pass)
		DELIVERY_FAIL(delivery, -EDQUOT, "the %s that wait for %s have filled \"backlog\"",
			      queue_kind(queue)->messages, delivery->settings->dir);
	return false;
}

void queued_admit(struct delivery *delivery, struct segment *segment)
{
	(void)segment;
	if (delivery->segment)
		delivery->output->kind->advance(delivery, UINT64_MAX);
}

static void close_segment(struct queued_output *output)
{
	live_free(output->live);
	output->live = NULL;
	output->live_config = NULL;
	queue_writer_close(&output->writer);
}

static void fail_segment(struct delivery *delivery, int err)
{
	struct queued_output *output = output_of(delivery->output);

	if (!err)
		return;
	DELIVERY_FAIL(delivery, err, "cannot write %s: %s", output->writer.path, strerror(-err));
	close_segment(output);
}

static int restore(void *live, struct str progress)
{
	return live_restore(live, progress);
}

static struct live *new_live(const struct delivery *delivery)
{
	const struct config *config = delivery->spool.config;
	struct memory_shares shares = memory_shares_for_deciding(config->memory_bytes);

	return live_new(
		&(struct live_options){ .state_dir = delivery->spool.dir->path,
					.segment = delivery->segment,
					.rules = { &config->rules, &delivery->settings->rules },
					.key = store_consumer_key(delivery->settings->dir),
					.is_in_fleet = delivery->output->kind->is_in_fleet,
					.memory_bytes = shares.sorting,
					.decision_bytes = shares.decisions });
}

static int open_segment(struct queued_output *output, const struct delivery *delivery)
{
	struct config *config = delivery->spool.config;
	struct queue_writer *writer = &output->writer;

	if (writer->segment == delivery->segment && output->live_config == config &&
	    file_is_at(writer->fd, writer->path))
		return 0;
	close_segment(output);
	output->live_config = config;

	int err = queue_writer_open(writer, output->queue, delivery->segment);

	if (err || !live_allows(&config->rules, &delivery->settings->rules))
		return err;
	output->live = new_live(delivery);
	err = queue_writer_replay(writer, restore, output->live);
	if (err != -EBADMSG)
		return err;
	/* Spans that go out twice are better than a segment that never does. */
	live_free(output->live);
	output->live = new_live(delivery);
	return 0;
}

bool queued_open_segment(struct delivery *delivery)
{
	fail_segment(delivery, open_segment(output_of(delivery->output), delivery));
	return !delivery->err;
}

void queued_step(struct delivery *delivery, uint64_t end_offset, struct event_sink *sink,
		 struct trace_announcer *announcer)
{
	struct queued_output *output = output_of(delivery->output);
	struct live_step step = { delivery->segment > delivery->spool.last_span_segment
					  ? 0
					  : end_offset,
				  sink, announcer, delivery->spool.frame_mapper };
	struct buffer progress = { 0 };
	int err = output->live ? live_advance(output->live, &step, &progress) : 0;

	if (!err && progress.len)
		err = queue_writer_commit(&output->writer, RECORD_PROGRESS, buffer_str(&progress));
	buffer_free(&progress);
	fail_segment(delivery, err);
}

void queued_finish(struct delivery *delivery, const struct export_route *route)
{
	if (!route->sink)
		return;

	struct queued_output *output = output_of(delivery->output);

	if (!delivery->err)
		fail_segment(delivery, route->error ? route->error
						    : queue_writer_commit(&output->writer,
									  RECORD_END, STR("")));
	close_segment(output);
}

/* A sweep comes before any pass, so the queue is loaded in one, where that holds up no other
 * output.
 */
void queued_load(struct delivery *delivery, int (*prepare)(const struct delivery *delivery))
{
	struct queued_output *output = output_of(delivery->output);

	if (output->is_loaded)
		return;

	int err = state_dir_restore(delivery->spool.dir);

	if (!err)
		err = prepare(delivery);
	if (!err)
		err = queue_load(output->queue, delivery->spool.dir, delivery->cursor);
	output->is_loaded = !err;
	if (err)
		DELIVERY_FAIL(delivery, err, "cannot read the queue for %s in %s: %s",
			      delivery->settings->dir, delivery->spool.dir->path, strerror(-err));
}

void queued_close(struct output *output)
{
	if (output_of(output)->queue)
		queue_release(output_of(output)->queue);
}

/* While no worker uses the output. */
static void hold_config(struct queued_output *output)
{
	if (output->is_stopped)
		close_segment(output);
	if (output->live_config)
		config_retain(output->live_config);
	config_release(output->held_config);
	output->held_config = output->live_config;
}

void queued_report(struct delivery *delivery)
{
	struct output_context *context = delivery->output->context;

	hold_config(output_of(delivery->output));
	if (delivery->pass && delivery->events && !delivery->err)
		context->on_queued(context);
}

void queued_stop(struct output *output)
{
	output_of(output)->is_stopped = true;
	if (!output->is_busy)
		hold_config(output_of(output));
}
