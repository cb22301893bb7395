#include "daemon/core/recent.h"

#include <stdlib.h>

#include "daemon/base/json.h"
#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"

struct recent_request {
	struct list link;
	struct control_client *client;
	int64_t now_ns;
	uint64_t block_count;
};

void recent_start(struct daemon *daemon, struct control_client *client)
{
	struct recent_request *request = must_alloc(sizeof(*request));

	tail_catch_up(&daemon->tail);
	intake_read_clocks(&daemon->intake);
	intake_flush(&daemon->intake);
	*request = (struct recent_request){ .client = client,
					    .now_ns = daemon->intake.reading.now_ns,
					    .block_count = daemon->intake.spooler.added_count };
	list_init(&request->link);
	list_append(&daemon->recent_requests, &request->link);
	recent_answer(daemon);
}

/* For a snapshot, files must above all tell the time; then be complete; then join at their cuts. */
static unsigned merit_of(const struct output_config *output)
{
	bool tells_time = false, joins = false;

	for (size_t i = 0; i < output->format_count; i++) {
		tells_time |= format_tells_time(output->formats[i]);
		joins |= output->formats[i] == joinable_format();
	}
	return 4u * tells_time + 2u * !output->rules.count + joins;
}

static const struct output_config *fullest_output(const struct config *config)
{
	const struct output_config *fullest = NULL;

	for (size_t i = 0; i < config->output_count; i++)
		if (!config->outputs[i].trigger.when && !config->outputs[i].forward &&
		    (!fullest || merit_of(&config->outputs[i]) > merit_of(fullest)))
			fullest = &config->outputs[i];
	return fullest;
}

static void put_steps(struct json_object *rows, const struct clock_steps *steps)
{
	for (size_t i = 0; i < CLOCK_STEPS_MAX && steps->items[i].segment; i++) {
		struct json_object *row = json_add_row(rows);

		json_put_count(row, "segment", steps->items[i].segment);
		json_put(row, "ns", json_object_new_int64(steps->items[i].ns));
	}
}

static struct json_object *describe(const struct daemon *daemon, int64_t now_ns)
{
	const struct config *config = daemon->config;
	const struct output_config *output = fullest_output(config);
	struct json_object *reply = json_object_new_object(),
			   *rules = json_put(reply, "rules", json_object_new_array());
	char *dir = output ? realpath(output->dir, NULL) : NULL;

	json_put_count(reply, "now_ns", (uint64_t)now_ns);
	json_put_count(reply, "segment", daemon->intake.spooler.written.segment);
	put_steps(json_put(reply, "clock_steps", json_object_new_array()), &daemon->intake.steps);
	for (size_t i = 0; i < config->rules.count; i++)
		json_object_array_add(rules, json_tokener_parse(config->rules.items[i].setting));
	if (dir)
		json_put(reply, "dir", json_object_new_string(dir));
	free(dir);
	return reply;
}

void recent_answer(struct daemon *daemon)
{
	const struct spooler *spooler = &daemon->intake.spooler;

	EACH_IN_LIST(request, &daemon->recent_requests, struct recent_request, link) {
		if (spooler->written.block_count < request->block_count && !spooler->error &&
		    daemon->phase != DAEMON_CLOSED)
			continue;
		control_reply(request->client, describe(daemon, request->now_ns));
		list_remove(&request->link);
		free(request);
	}
}
