#include "daemon/outputs/otlp/otlp_output.h"

#include <errno.h>

#include "daemon/config/rules.h"
#include "daemon/outputs/otlp/left_queues.h"
#include "daemon/outputs/otlp/request_sink.h"
#include "daemon/outputs/otlp/sender.h"
#include "daemon/outputs/queued_output.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* Unpacked. Back ends take 4 MB, and some proxies only 1 MiB. */
#define MAX_REQUEST_BYTES (MiB - KiB)
#define MIN_REQUEST_BYTES (64 * KiB)
#define LIVE_PAUSE_MS 200
/* Slices that need pairing wait for a rotation. With this, the STORE_MAX_SPAN_FILES segments in
 * which repeats are known still cover the five minutes for which a Collector retries. */
#define ROTATE_EVERY_NS (10 * NS_PER_SECOND)

struct exporting_output {
	struct queued_output queued;
	struct request_sink requests;
	struct sender *sender; /* NULL once it is stopped */
};

static struct exporting_output *output_of(struct output *output)
{
	return CONTAINER_OF(output, struct exporting_output, queued.output);
}

static size_t count_outputs(const struct config *config, struct output_config **last)
{
	size_t count = 0;

	for (size_t i = 0; i < config->output_count; i++) {
		if (config->outputs[i].endpoint) {
			*last = &config->outputs[i];
			count++;
		}
	}
	return count;
}

static void set_endpoint(struct output_config *settings, struct endpoint *endpoint)
{
	endpoint_free(settings->endpoint);
	free(settings->dir);
	settings->syntax = &otlp_output.syntax;
	settings->endpoint = endpoint;
	settings->dir = must_strdup(endpoint->shown);
}

/* No host gets the credentials meant for another, and they must not be dropped unnoticed. */
int otlp_output_set_url(struct config *config, const char *url, struct error *error)
{
	struct output_config *settings = NULL;
	struct endpoint *endpoint;

	if (count_outputs(config, &settings) > 1)
		return error_set(
			error, -EINVAL,
			"--forward cannot tell which OTLP back end to replace; change the address in the configuration instead");

	const struct endpoint *old = settings ? settings->endpoint : NULL;

	if (old && (old->headers_file || old->ca_file || old->cert_file))
		return error_set(
			error, -EINVAL,
			"--forward would drop the headers or the TLS settings of %s; change the address in the configuration instead",
			old->shown);

	int err = endpoint_parse(url, &endpoint, error);

	if (err)
		return err;
	if (old) {
		endpoint->backlog_bytes = old->backlog_bytes;
		endpoint->compress = old->compress;
	}
	set_endpoint(settings ? settings : config_add_output(config), endpoint);
	return 0;
}

static void read_settings(struct config *config, struct output_config *settings,
			  const struct setting *item)
{
	struct setting address = setting_member(item, "forward"),
		       rules = setting_member(item, "rules");
	struct endpoint *endpoint =
		setting_is_object_of(item, SETTING_KEYS("forward", "rules", ENDPOINT_KEYS))
			? endpoint_read(item, &address)
			: NULL;

	(void)config;
	if (!endpoint)
		return;
	set_endpoint(settings, endpoint);
	config_read_rules(&rules, &settings->rules, NULL);
}

static int find_conflict(const struct config *config, const struct output_config *settings,
			 struct error *error)
{
	for (const struct output_config *other = config->outputs; other < settings; other++)
		if (other->endpoint && !strcmp(other->dir, settings->dir))
			return error_set(
				error, -EINVAL,
				"two outputs export to %s; to tell them apart, end one address with a name such as #second",
				settings->dir);
	return 0;
}

static int check_files(const struct output_config *settings, struct error *error)
{
	return endpoint_check_files(settings->endpoint, error);
}

/* The outputs in a pass encode side by side, each with a few copies of a request. */
static size_t request_bytes(const struct config *config)
{
	size_t count = count_outputs(config, &(struct output_config *){ NULL });
	size_t share_bytes = (size_t)config->memory_bytes / 64 / MAX(count, 1);

	return MIN(MAX(share_bytes, MIN_REQUEST_BYTES), MAX_REQUEST_BYTES);
}

static void take_step(struct delivery *delivery, uint64_t end_offset)
{
	struct exporting_output *output = output_of(delivery->output);

	request_sink_init(&output->requests, &output->queued.writer,
			  request_bytes(delivery->spool.config));
	if (queued_open_segment(delivery))
		queued_step(delivery, end_offset, &output->requests.sink, NULL);
}

static void advance(struct delivery *delivery, uint64_t end_offset)
{
	if (queued_admits(delivery, delivery->settings->endpoint->backlog_bytes))
		take_step(delivery, end_offset);
}

static void plan(struct delivery *delivery, struct segment *segment, struct export_route *route)
{
	(void)segment;
	if (!queued_takes_segment(delivery))
		return;
	route->sink = &output_of(delivery->output)->requests.sink;
	route->live = live_route_of(output_of(delivery->output)->queued.live);
}

static int adopt_left_queue(const struct delivery *delivery)
{
	left_queues_adopt(delivery->spool.config, delivery->settings);
	return 0;
}

static void deliver(struct delivery *delivery)
{
	queued_load(delivery, adopt_left_queue);
}

static void configure(struct output *base)
{
	struct exporting_output *output = output_of(base);
	const struct output_config *settings = base->settings;

	base->is_live = live_allows(&base->config->rules, &settings->rules);
	if (output->sender) {
		sender_configure(output->sender, settings->endpoint);
		return;
	}
	output->queued.queue = queue_new(queue_kind_of(store_consumer_key(settings->dir)));
	output->sender = sender_start(base->context->loop, output->queued.queue, settings->endpoint,
				      output_context_note_stopped, base->context);
}

static void describe(struct output *output, struct json_object *row, struct json_object *status)
{
	struct json_object *exports = json_object_object_get(status, "exports");
	struct sender *sender = output_of(output)->sender;

	if (!sender)
		return;
	row = json_add_row(exports ? exports
				   : json_put(status, "exports", json_object_new_array()));
	json_put_text(row, "address", str_of(output->settings->dir));
	sender_describe(sender, row);
}

static void stop(struct output *base, bool is_last)
{
	struct exporting_output *output = output_of(base);

	if (!output->sender)
		return;
	base->context->stopping_count++;
	sender_stop(output->sender, is_last);
	output->sender = NULL;
	queued_stop(base);
}

const struct output_kind otlp_output = {
	.syntax = { .key = "forward",
		    .takes = is_endpoint_url,
		    .rotate_every_ns = ROTATE_EVERY_NS,
		    .read = read_settings,
		    .find_conflict = find_conflict,
		    .check_files = check_files },
	.verb = "exporting",
	.live_pause_ms = LIVE_PAUSE_MS,
	.output_bytes = sizeof(struct exporting_output),
	.delivery_bytes = sizeof(struct delivery),
	.check = check_files,
	.advance = advance,
	.admit = queued_admit,
	.plan = plan,
	.finish = queued_finish,
	.deliver = deliver,
	.close = queued_close,
	.configure = configure,
	.report = queued_report,
	.describe = describe,
	.stop = stop,
};
