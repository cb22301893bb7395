#include "daemon/outputs/nats/nats_output.h"

#include <errno.h>

#include "daemon/config/rules.h"
#include "daemon/outputs/nats/announcer.h"
#include "daemon/outputs/nats/forwarder.h"
#include "daemon/outputs/nats/host.h"
#include "daemon/outputs/nats/outbox_upgrade.h"
#include "daemon/outputs/pass.h"
#include "daemon/outputs/queued_output.h"
#include "lib/base/alloc.h"
#include "lib/fleet/announcement_log.h"
#include "lib/fleet/batch_sink.h"
#include "lib/spool/store.h"

/* Each batch has a catalog of its own, and costs the brokers and a collector a sync. A trace takes
 * two steps to be whole: one to be announced, and one on each other host. */
#define LIVE_PAUSE_MS 1400

struct broker_output {
	struct queued_output queued;
	struct forwarder *forwarder; /* NULL once it is stopped */
	struct announcer *announcer; /* NULL then too, and without keep_trace */

	/* For live steps and passes. */
	struct batch_header first; /* of the latest segment */
	struct batch_sink batches;
	uint64_t cut_count; /* not yet in the totals */
};

static struct broker_output *output_of(struct output *output)
{
	return CONTAINER_OF(output, struct broker_output, queued.output);
}

static struct output_config *find(const struct config *config)
{
	for (size_t i = 0; i < config->output_count; i++)
		if (config->outputs[i].syntax == &nats_output.syntax)
			return &config->outputs[i];
	return NULL;
}

const struct broker *nats_output_broker(const struct config *config)
{
	return find(config) ? find(config)->forward : NULL;
}

void nats_output_set_broker(struct config *config, struct broker *broker)
{
	struct output_config *settings = find(config) ? find(config) : config_add_output(config);

	broker_free(settings->forward);
	free(settings->dir);
	settings->syntax = &nats_output.syntax;
	settings->forward = broker;
	settings->dir = must_strdup(broker->shown);
}

static void read_settings(struct config *config, struct output_config *settings,
			  const struct setting *item)
{
	struct setting address = setting_member(item, "forward"),
		       rules = setting_member(item, "rules");
	struct broker *broker = NULL;
	struct error error;

	if (setting_text(&address))
		setting_check(&address, forward_check_scheme(setting_text(&address), &error),
			      &error);
	if (find(config) != settings)
		setting_fail(
			item,
			"one output may forward; list a cluster's servers in one address, with commas");
	else if (setting_is_object_of(item,
				      SETTING_KEYS("forward", "rules", "backlog", BROKER_KEYS)))
		broker = broker_read(item, &address);
	if (!broker)
		return;
	nats_output_set_broker(config, broker);
	config_read_rules(&rules, &settings->rules, NULL);
}

static int find_conflict(const struct config *config, const struct output_config *settings,
			 struct error *error)
{
	if (config->collect && !strcmp(config->collect->shown, settings->forward->shown))
		return error_set(error, -EINVAL,
				 "it would forward to %s what it collects there, for ever",
				 config->collect->shown);
	return 0;
}

static int check_files(const struct output_config *settings, struct error *error)
{
	return broker_check_files(settings->forward, error);
}

static void queue_batch(struct batch_packer *packer, struct str batch)
{
	struct broker_output *output = packer->context;

	output->cut_count += packer->cut_count;
	packer->cut_count = 0;
	queue_writer_add(&output->queued.writer,
			 (struct record_head){ RECORD_MESSAGE, (uint32_t)packer->next.count, 0 },
			 batch);
}

static struct event_sink *new_sink(const struct delivery *delivery, bool is_live)
{
	struct broker_output *output = output_of(delivery->output);
	struct batch_header first = output->first;

	first.is_live = is_live;
	first.first = is_live ? output->queued.writer.committed_count : 0;
	first.nonce = delivery->pass && delivery->pass->is_inherited
			      ? 0
			      : (uint32_t)nats_unique_number() | 1;
	batch_sink_init(&output->batches, first, queue_batch, output);
	return &output->batches.sink;
}

static struct trace_announcer *announcer_of(const struct delivery *delivery)
{
	struct announcer *announcer = output_of(delivery->output)->announcer;

	return announcer ? announcer_of_route(announcer) : NULL;
}

static void identify_segment(struct delivery *delivery)
{
	struct broker_output *output = output_of(delivery->output);
	struct batch_header *first = &output->first;
	const char *dir = delivery->spool.dir->path;

	if (output->queued.writer.segment == delivery->segment)
		return;
	*first = (struct batch_header){ .host = first->host, .segment = delivery->segment };

	int err = host_update(delivery->spool.config, &first->host);

	if (err || (err = host_read_run(dir, delivery->segment, &first->run)))
		DELIVERY_FAIL(delivery, err, "cannot tell this host's id from %s: %s", dir,
			      strerror(-err));
}

static void take_step(struct delivery *delivery, uint64_t end_offset)
{
	struct announcer *announcer = output_of(delivery->output)->announcer;

	if (announcer)
		announcer_begin_step(announcer, delivery->segment, delivery->pass);
	identify_segment(delivery);
	if (!delivery->err && queued_open_segment(delivery))
		queued_step(delivery, end_offset, new_sink(delivery, true), announcer_of(delivery));
}

static void advance(struct delivery *delivery, uint64_t end_offset)
{
	if (queued_admits(delivery, delivery->settings->forward->backlog_bytes))
		take_step(delivery, end_offset);
}

static void plan(struct delivery *delivery, struct segment *segment, struct export_route *route)
{
	(void)segment;
	route->needs_ends = true;
	if (!queued_takes_segment(delivery))
		return;
	route->sink = new_sink(delivery, false);
	route->announcer = announcer_of(delivery);
	route->live = live_route_of(output_of(delivery->output)->queued.live);
}

static int upgrade_outbox(const struct delivery *delivery)
{
	return outbox_upgrade(delivery->spool.dir->path);
}

static void deliver(struct delivery *delivery)
{
	queued_load(delivery, upgrade_outbox);
	if (!rules_count_keep_traces(&delivery->spool.config->rules, &delivery->settings->rules))
		announcement_log_expire(delivery->spool.dir->path, INT64_MAX);
}

static void report(struct delivery *delivery)
{
	struct broker_output *output = output_of(delivery->output);

	queued_report(delivery);
	if (output->cut_count && !delivery->err)
		totals_row(delivery->output->context->totals, STR("(forwarding)"))
			->reasons[REASON_ARGS_CUT] += output->cut_count;
	output->cut_count = 0;
}

static void stop_forwarder(struct broker_output *output, bool is_last)
{
	if (!output->forwarder)
		return;
	output->queued.output.context->stopping_count++;
	forwarder_stop(output->forwarder, is_last);
	output->forwarder = NULL;
}

static void stop_announcer(struct broker_output *output, bool drains)
{
	if (!output->announcer)
		return;
	output->queued.output.context->stopping_count++;
	announcer_stop(output->announcer, drains);
	output->announcer = NULL;
}

static void stop(struct output *base, bool is_last)
{
	stop_forwarder(output_of(base), is_last);
	stop_announcer(output_of(base), is_last);
	queued_stop(base);
}

static void configure_forwarder(struct broker_output *output)
{
	struct output *base = &output->queued.output;
	const struct broker *broker = base->settings->forward;

	if (output->forwarder &&
	    broker_equal(forwarder_client(output->forwarder)->broker, broker)) {
		nats_client_reload(forwarder_client(output->forwarder));
		queue_wake(output->queued.queue);
		return;
	}
	stop_forwarder(output, false);
	output->forwarder =
		forwarder_start(base->context->loop, base->config, broker, output->queued.queue,
				output_context_note_stopped, base->context);
}

static void configure_announcer(struct broker_output *output)
{
	struct output *base = &output->queued.output;
	struct nats_client *client = output->announcer ? announcer_client(output->announcer) : NULL;
	bool is_wanted = rules_count_keep_traces(&base->config->rules, &base->settings->rules);

	if (is_wanted && client && broker_equal(client->broker, base->settings->forward) &&
	    client->config->look_back_ns == base->config->look_back_ns) {
		nats_client_reload(client);
		return;
	}
	stop_announcer(output, !is_wanted);
	if (is_wanted)
		output->announcer = announcer_start(base);
}

static void configure(struct output *base)
{
	struct broker_output *output = output_of(base);

	if (!output->queued.queue)
		output->queued.queue =
			queue_new((struct queue_kind){ STORE_BATCHES, "batches", "events" });
	configure_forwarder(output);
	configure_announcer(output);
	/* If the rules allow no live spans, its steps only tell the announcer the segment. */
	base->is_live =
		output->announcer || live_allows(&base->config->rules, &base->settings->rules);
}

static void describe(struct output *base, struct json_object *row, struct json_object *status)
{
	struct broker_output *output = output_of(base);

	(void)row;
	if (output->forwarder)
		forwarder_describe(output->forwarder,
				   json_put(status, "forward", json_object_new_object()));
	if (output->announcer)
		announcer_describe(output->announcer,
				   json_put(status, "announcements", json_object_new_object()));
}

const struct output_kind nats_output = {
	.syntax = { .key = "forward",
		    .rotates_in_step = true,
		    .read = read_settings,
		    .find_conflict = find_conflict,
		    .check_files = check_files },
	.verb = "forwarding",
	.live_pause_ms = LIVE_PAUSE_MS,
	.is_in_fleet = true,
	.output_bytes = sizeof(struct broker_output),
	.delivery_bytes = sizeof(struct delivery),
	.advance = advance,
	.admit = queued_admit,
	.plan = plan,
	.finish = queued_finish,
	.deliver = deliver,
	.close = queued_close,
	.configure = configure,
	.report = report,
	.describe = describe,
	.stop = stop,
};
