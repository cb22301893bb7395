#include "daemon/outputs/files/files_output.h"

#include "daemon/outputs/directory.h"
#include "lib/base/alloc.h"
#include "lib/scan/finished_files.h"

static void read_settings(struct config *config, struct output_config *settings,
			  const struct setting *item)
{
	(void)config;
	/* The last two keys belong to other kinds. They are listed so that a typo suggests them. */
	if (setting_is_object_of(item, SETTING_KEYS(DIRECTORY_KEYS, "trigger", "forward")))
		directory_read_settings(settings, item);
}

static void plan(struct delivery *delivery, struct segment *segment, struct export_route *route)
{
	if (delivery->segment && !delivery->err)
		directory_plan(CONTAINER_OF(delivery, struct directory_delivery, delivery),
			       segment->started_ns, segment->number, route);
}

/* In order of importance, a snapshot needs files that have wall-clock times, that no rule has
 * filtered, and whose slices can be joined across rotations. */
static unsigned snapshot_rank(const struct output_config *settings)
{
	bool tells_time = false, joins = false;

	for (size_t i = 0; i < settings->format_count; i++) {
		tells_time |= format_tells_time(settings->formats[i]);
		joins |= settings->formats[i] == joinable_format();
	}
	return 4u * tells_time + 2u * !settings->rules.count + joins;
}

static int open_output(struct output *output, uint64_t *last_segment, struct error *error)
{
	int err = directory_open(output, last_segment, error);

	output->snapshot_dir = realpath(output->settings->dir, NULL);
	return err;
}

static void configure(struct output *output)
{
	output->snapshot_rank = snapshot_rank(output->settings);
}

static void report(struct delivery *delivery)
{
	const char *real_dir =
		CONTAINER_OF(delivery, struct directory_delivery, delivery)->real_dir;

	if (real_dir) {
		free(delivery->output->snapshot_dir);
		delivery->output->snapshot_dir = must_strdup(real_dir);
	}
	directory_report(delivery);
}

const struct output_kind files_output = {
	.syntax = { .is_directory = true,
		    .read = read_settings,
		    .complete = directory_complete_settings },
	.verb = "writing",
	.output_bytes = sizeof(struct directory_output),
	.delivery_bytes = sizeof(struct directory_delivery),
	.open = open_output,
	.check = directory_check,
	.plan = plan,
	.finish = directory_finish,
	.deliver = directory_deliver,
	.close = directory_close,
	.configure = configure,
	.report = report,
	.describe = directory_describe,
};
