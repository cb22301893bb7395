#include "daemon/outputs/incidents/incident_files.h"

#include <errno.h>

#include "lib/pipeline/window.h"
#include "lib/spool/store.h"

#define MAX_NARROWINGS 12

static int open_in_spool(void *state_dir, uint64_t segment, const char *kind)
{
	return store_open(state_dir, segment, kind);
}

static int export_files(struct incident_files *files, const struct incident *stored,
			struct timeline *timeline, const struct timeline_options *options)
{
	struct delivery *delivery = &files->directory.delivery;
	struct export_route route = { .rules = &delivery->settings->rules };
	struct source_counts counts = { 0 };

	directory_plan(&files->directory, stored->at_ns, stored->segment, &route);

	int err =
		export_timeline(timeline, &route, 1,
				&(struct export_options){ .catalog = options->catalog,
							  .source_counts = &counts,
							  .rules = &delivery->spool.config->rules,
							  .memory_bytes = options->memory_bytes / 4,
							  .scratch_dir = options->scratch_dir });

	directory_finish(delivery, &route);
	delivery->events += route.written ? route.kept : 0;
	/* The segments' own passes have counted these events as filtered. */
	for (size_t i = 0; i < counts.count; i++)
		counts.rows[i].counts =
			(struct counts){ .backfilled = counts.rows[i].counts.written };
	named_counts_add(&files->written, &counts, options->catalog);
	source_counts_free(&counts);
	return err;
}

static int stage_window(struct incident_files *files, const struct incident *stored,
			struct window_of_spool *window)
{
	const struct config *config = files->directory.delivery.spool.config;
	struct catalog catalog;
	struct source_counts read = { 0 };
	struct timeline_options options = {
		.catalog = &catalog,
		.source_counts = &read,
		.memory_bytes = config_memory_shares(config).sorting,
		.scratch_dir = config->state_dir,
		.frame_mapper = files->directory.delivery.spool.frame_mapper,
	};

	catalog_init(&catalog);

	struct timeline *timeline = timeline_new(&options);
	int err = window_find(window);

	if (!err)
		err = window_load(window, timeline, options);
	if (!err)
		err = timeline_close(timeline);
	if (!err)
		err = export_files(files, stored, timeline, &options);
	window_free(window);
	timeline_free(timeline);
	source_counts_free(&read);
	catalog_free(&catalog);
	return err;
}

/* A window with more names than there is memory for is narrowed around the matching event. */
void incident_files_stage(struct incident_files *files, const struct incidents *incidents,
			  uint64_t last_segment)
{
	struct delivery *delivery = &files->directory.delivery;
	const struct config *config = delivery->spool.config;
	struct incident incident = incidents_shifted(incidents, 0);
	int64_t at_ns = incident.at_ns;
	int err = -E2BIG;

	for (unsigned narrowings = 0; err == -E2BIG; narrowings++) {
		struct window_of_spool window = {
			.open = open_in_spool,
			.context = config->state_dir,
			.last_segment = last_segment,
			.steps = delivery->spool.steps,
			.from_ns = at_ns - ((at_ns - incident.from_ns) >> narrowings),
			.to_ns = at_ns + 1 + ((incident.to_ns - at_ns) >> narrowings),
			.counted_until_ns = incidents_written_until_ns(incidents),
			.max_catalog_bytes = narrowings < MAX_NARROWINGS
						     ? 2 * config_memory_shares(config).catalog
						     : 0,
		};

		err = stage_window(files, &incidents->pending[0], &window);
		files->lacks_start |= narrowings || (window.kept_since_ns > window.from_ns &&
						     window.first_segment > 1);
	}
	if (err)
		DELIVERY_FAIL(delivery, err, "cannot write an incident to %s: %s",
			      delivery->settings->dir, strerror(-err));
}
