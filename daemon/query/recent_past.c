#include "daemon/query/recent_past.h"

#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/config/rules.h"
#include "daemon/control/client.h"
#include "lib/base/units.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static int fetch(void *context, uint64_t segment, const char *kind)
{
	const struct recent_past *past = context;

	if (segment < past->first_wanted)
		return -ENOENT;

	struct json_object *request = client_request(kind);

	json_put_count(request, "number", segment);
	return client_ask_for_file(past->control_path, request);
}

int recent_past_open(struct recent_past *past, const char *control_path, struct error *error)
{
	struct settings_file file = { .name = "the daemon's rules", .error = error };

	*past = (struct recent_past){ .control_path = control_path,
				      .filtering.config = config_new() };

	int err = client_ask(control_path, client_request("recent"), &past->reply, error);

	if (err)
		return err;
	past->now_ns = (int64_t)json_count_at(past->reply, "now_ns");
	past->files_dir = json_text_at(past->reply, "dir");
	config_read_rules(&(struct setting){ .value = json_object_object_get(past->reply, "rules"),
					     .present = true,
					     .file = &file },
			  &past->filtering.config->rules, NULL);
	return file.err;
}

static int check_spool(int err, struct error *error)
{
	if (err == -EPROTONOSUPPORT)
		return error_set(error, err,
				 "the daemon is a later version of traced than this command");
	return err ? error_set(error, err, "cannot read the daemon's spool: %s", strerror(-err))
		   : 0;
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

int recent_past_find(struct recent_past *past, int64_t from_ns, int64_t to_ns, struct error *error)
{
	past->window = (struct window_of_spool){
		.open = fetch,
		.context = past,
		.is_beside_cleanup = true,
		.last_segment = json_count_at(past->reply, "segment"),
		.steps = steps_of(past->reply),
		.from_ns = from_ns / NS_PER_MS * NS_PER_MS,
		.to_ns = MIN(to_ns, past->now_ns + NS_PER_MS) / NS_PER_MS * NS_PER_MS,
	};
	return check_spool(window_find(&past->window), error);
}

/* The daemon knows names from maps that have been replaced, or that this user cannot read. */
static void fetch_names(const struct recent_past *past, struct frame_mapper *mapper)
{
	struct block_file file;
	struct block block;

	block_file_adopt(
		&file, client_ask_for_file(past->control_path, client_request(STORE_FRAMES)), NULL);
	if (block_file_next(&file, &block))
		name_cache_restore(&CONTAINER_OF(mapper, struct source_maps, mapper)->cache,
				   block.metadata);
	block_file_close(&file);
}

int recent_past_read(struct recent_past *past, struct timeline *timeline,
		     struct timeline_options options, struct error *error)
{
	int err = window_load(&past->window, timeline, options);

	if (options.frame_mapper)
		fetch_names(past, options.frame_mapper);
	if (past->window.is_damaged)
		log_warning("part of the daemon's spool is damaged, and its events are missing");
	return check_spool(err, error);
}

int recent_past_load(struct recent_past *past, struct loader *loader, struct error *error)
{
	past->window.event_filter = trace_choice_filter(loader->trace);

	int err = recent_past_read(past, loader->timeline, loader_timeline_options(loader), error);

	return err ? err : loader_close(loader, error);
}

void recent_past_free(struct recent_past *past)
{
	window_free(&past->window);
	filtering_free(&past->filtering);
	json_object_put(past->reply);
}
