#include "daemon/outputs/incidents.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/pipeline/window.h"
#include "lib/spool/store.h"

/* A tailed log's samples come a little after the span that they lie under. */
#define MIN_AFTER_NS NS_PER_SECOND
#define MAX_NARROWINGS 12

static char *state_path(const struct incidents *incidents)
{
	return must_format("%s/%016" PRIx64 ".incidents", incidents->config->state_dir,
			   store_consumer_key(incidents->output->dir));
}

void incidents_load(struct incidents *incidents)
{
	char *path = state_path(incidents);
	struct buffer saved = { 0 };
	struct str key, value;

	store_load_metadata(path, &saved);
	for (struct str metadata = buffer_str(&saved); metadata_take(&metadata, &key, &value);) {
		if (str_is(key, "state") && value.len == sizeof(incidents->state)) {
			memcpy(&incidents->state, value.data, value.len);
		} else if (str_is(key, "incident") && value.len == sizeof(struct incident)) {
			ARRAY_RESERVE(incidents->pending, incidents->capacity,
				      incidents->count + 1);
			memcpy(&incidents->pending[incidents->count++], value.data, value.len);
		}
	}
	buffer_free(&saved);
	free(path);
}

static int save(const struct incidents *incidents)
{
	char *path = state_path(incidents);
	struct buffer metadata = { 0 };

	metadata_append(&metadata, STR("state"), STR_OF_VALUE(incidents->state));
	for (size_t i = 0; i < incidents->count; i++)
		metadata_append(&metadata, STR("incident"), STR_OF_VALUE(incidents->pending[i]));

	int err = store_save_metadata(path, buffer_str(&metadata));

	buffer_free(&metadata);
	free(path);
	return err;
}

int incidents_note(struct incidents *incidents, const struct trigger_matcher *trigger_matcher)
{
	const struct trigger *trigger = &incidents->output->trigger;
	const struct segment *segment = trigger_matcher->segment;
	int64_t after_ns = MAX(trigger->after_ns, MIN_AFTER_NS);
	int64_t quiet_ns = MAX(trigger->cooldown_ns, after_ns);

	/* A crash can have a segment finished twice. */
	if (segment->number <= incidents->state.seen_segment)
		return 0;

	int64_t step_ns = clock_steps_since(incidents->steps, incidents->state.seen_segment) -
			  clock_steps_since(incidents->steps, segment->number);

	incidents->state.quiet_until_ns += step_ns;
	incidents->state.written_until_ns += step_ns;
	for (size_t i = 0; i < segment->bucket_count; i++) {
		const struct trigger_match *trigger_match = &trigger_matcher->matches[i];
		int64_t at_ns = segment->buckets[i].last_ns;
		int64_t quiet_left_ns = incidents->state.quiet_until_ns - at_ns;
		/* More than is ever left means that the clock was set back. */
		bool fires =
			trigger_match->count && (quiet_left_ns <= 0 || quiet_left_ns > quiet_ns);

		incidents->suppressed += trigger_match->count - fires;
		if (!fires)
			continue;
		incidents->fired++;
		incidents->state.quiet_until_ns = at_ns + quiet_ns;
		ARRAY_RESERVE(incidents->pending, incidents->capacity, incidents->count + 1);
		incidents->pending[incidents->count++] =
			(struct incident){ .segment = segment->number,
					   .at_ns = at_ns,
					   .from_ns = trigger_match->began_ns - trigger->before_ns,
					   .to_ns = at_ns + after_ns };
	}
	incidents->state.seen_segment = segment->number;
	return incidents->fired ? save(incidents) : 0;
}

struct incident incidents_shifted(const struct incidents *incidents, size_t index)
{
	struct incident stored = incidents->pending[index];
	int64_t step_ns = clock_steps_since(incidents->steps, stored.segment);

	return (struct incident){ stored.segment, stored.at_ns + step_ns, stored.from_ns + step_ns,
				  stored.to_ns + step_ns };
}

/* What to add to the times in `state`. */
static int64_t state_step_ns(const struct incidents *incidents)
{
	return clock_steps_since(incidents->steps, incidents->state.seen_segment);
}

static int open_in_spool(void *state_dir, uint64_t segment, const char *kind)
{
	return store_open(state_dir, segment, kind);
}

static int export_files(struct incidents *incidents, const struct incident *incident,
			struct timeline *timeline, struct timeline_options options)
{
	const struct output_config *output = incidents->output;
	struct export_file files[CONFIG_MAX_FORMATS];
	struct export_route route = {
		.files = files,
		.file_count = output_plan_files(
			output,
			incident->at_ns - clock_steps_since(incidents->steps, incident->segment),
			incident->segment, files),
		.rules = &output->rules,
	};
	int err =
		export_timeline(timeline, &route, 1,
				&(struct export_options){ .catalog = options.catalog,
							  .source_counts = options.source_counts,
							  .rules = &incidents->config->rules,
							  .memory_bytes = options.memory_bytes / 4,
							  .scratch_dir = options.scratch_dir,
							  .mode = OUTPUT_FILE_MODE,
							  .durable = true });

	incidents->events += route.written ? route.kept : 0;
	for (size_t i = 0; i < route.file_count; i++) {
		if (route.written)
			buffer_append(&incidents->paths, files[i].path, strlen(files[i].path) + 1);
		free((char *)files[i].path);
	}
	return err ? err : route.error;
}

static int write_window(struct incidents *incidents, const struct incident *incident,
			struct window_of_spool *window, struct source_counts *written,
			struct catalog *sources)
{
	struct catalog catalog;
	struct source_counts read = { 0 }, exported = { 0 };
	struct timeline_options options = {
		.catalog = &catalog,
		.source_counts = &read,
		.memory_bytes = config_memory_shares(incidents->config).sorting,
		.scratch_dir = incidents->config->state_dir,
	};

	catalog_init(&catalog);

	struct timeline *timeline = timeline_new(&options);
	int err = window_find(window);

	options.source_counts = &exported;
	if (!err)
		err = window_load(window, timeline, options);
	if (!err)
		err = timeline_close(timeline);
	if (!err)
		err = export_files(incidents, incident, timeline, options);
	for (size_t i = 0; written && !err && i < exported.count; i++)
		if (exported.rows[i].counts.written)
			counts_of_source(
				written,
				catalog_add_own_text(
					sources, catalog_text(&catalog, exported.rows[i].source)))
				->backfilled += exported.rows[i].counts.written;
	window_free(window);
	timeline_free(timeline);
	source_counts_free(&read);
	source_counts_free(&exported);
	catalog_free(&catalog);
	return err;
}

/* A window with more names than there is memory for is narrowed around its cause. */
static int write_incident(struct incidents *incidents, const struct incident *incident,
			  uint64_t last_segment, struct source_counts *written,
			  struct catalog *sources)
{
	int err = -E2BIG;

	for (unsigned narrowings = 0; err == -E2BIG; narrowings++) {
		int64_t at_ns = incident->at_ns;
		struct window_of_spool window = {
			.open = open_in_spool,
			.context = incidents->config->state_dir,
			.last_segment = last_segment,
			.steps = *incidents->steps,
			.from_ns = at_ns - ((at_ns - incident->from_ns) >> narrowings),
			.to_ns = at_ns + 1 + ((incident->to_ns - at_ns) >> narrowings),
			.counted_until_ns =
				incidents->state.written_until_ns + state_step_ns(incidents),
			.max_catalog_bytes =
				narrowings < MAX_NARROWINGS
					? 2 * config_memory_shares(incidents->config).catalog
					: 0,
		};

		err = write_window(incidents, incident, &window, written, sources);
		incidents->lacks_start |= narrowings || (window.kept_since_ns > window.from_ns &&
							 window.first_segment > 1);
	}
	return err;
}

int incidents_write(struct incidents *incidents, int64_t settled_ns, uint64_t last_segment,
		    struct source_counts *written, struct catalog *sources)
{
	int err = 0;

	while (!err && incidents->count) {
		struct incident next = incidents_shifted(incidents, 0);

		if (next.to_ns >= settled_ns ||
		    (err = write_incident(incidents, &next, last_segment, written, sources)))
			break;
		incidents->state.written_until_ns =
			MIN(next.to_ns + 1, settled_ns) - state_step_ns(incidents);
		memmove(incidents->pending, incidents->pending + 1,
			--incidents->count * sizeof(*incidents->pending));
		err = save(incidents);
	}
	return err;
}

void incidents_free(struct incidents *incidents)
{
	free(incidents->pending);
	buffer_free(&incidents->paths);
}
