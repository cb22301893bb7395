#include "daemon/query/recent_past.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cli/client.h"
#include "daemon/config/rules.h"
#include "lib/base/units.h"

static int fetch(void *context, uint64_t segment, const char *kind)
{
	struct json_object *request = client_request(kind);

	json_put_count(request, "number", segment);
	return client_ask_for_file(((struct recent_past *)context)->control_path, request);
}

bool recent_past_open(struct recent_past *past, const char *control_path)
{
	struct settings_file file = { .name = "the daemon's rules" };

	*past = (struct recent_past){ .control_path = control_path,
				      .reply = client_ask(control_path, client_request("recent")),
				      .filtering.config = config_new() };
	if (!past->reply || *json_text_at(past->reply, "error")) {
		client_conclude(json_object_get(past->reply));
		return false;
	}
	past->now_ns = (int64_t)json_count_at(past->reply, "now_ns");
	past->files_dir = json_text_at(past->reply, "dir");
	config_read_rules(&(struct setting){ .value = json_object_object_get(past->reply, "rules"),
					     .present = true,
					     .file = &file },
			  &past->filtering.config->rules, NULL);

	bool is_understood = !file.problem;

	log_problem(file.problem);
	return is_understood;
}

static bool check(int err)
{
	if (err == -EPROTONOSUPPORT)
		log_error("the daemon is a later version of traced than this command");
	else if (err)
		log_error("cannot read the daemon's spool: %s", strerror(-err));
	return !err;
}

static struct clock_steps steps_of(const struct json_object *reply)
{
	struct clock_steps steps = { 0 };
	struct json_object *row;

	for (size_t i = 0; i < CLOCK_STEPS_MAX && (row = json_row_at(reply, "clock_steps", i)); i++)
		steps.items[i] = (struct clock_step){ json_count_at(row, "segment"),
						      json_object_get_int64(
							      json_object_object_get(row, "ns")) };
	return steps;
}

bool recent_past_find(struct recent_past *past, int64_t from_ns, int64_t to_ns)
{
	past->window = (struct window_of_spool){
		.open = fetch,
		.context = past,
		.last_segment = json_count_at(past->reply, "segment"),
		.steps = steps_of(past->reply),
		.from_ns = from_ns / NS_PER_MS * NS_PER_MS,
		.to_ns = MIN(to_ns, past->now_ns + NS_PER_MS) / NS_PER_MS * NS_PER_MS,
	};
	return check(window_find(&past->window));
}

bool recent_past_load(struct recent_past *past, struct loader *loader)
{
	int err = window_load(&past->window, loader->timeline, loader_timeline_options(loader));

	if (past->window.is_damaged)
		log_warning("part of the daemon's spool is damaged, and its events are missing");
	return check(err) && loader_load(loader, NULL, 0);
}

void recent_past_free(struct recent_past *past)
{
	window_free(&past->window);
	filtering_free(&past->filtering);
	json_object_put(past->reply);
}
