#include "daemon/query/joined_past.h"

#include "daemon/base/log.h"
#include "daemon/query/later_files.h"
#include "lib/base/units.h"
#include "lib/pipeline/deciding.h"
#include "lib/scan/join.h"

/* An event that ends further than this from when its file was open is on another clock. */
#define MAX_CLOCK_GAP_NS (10 * NS_PER_MINUTE)

/* Finished files do not say when an event arrived, so its own time has to do. */
static bool overlaps_window(struct event_filter *event_filter, const struct event *event)
{
	const struct joined_past *past = CONTAINER_OF(event_filter, struct joined_past, in_window);
	const struct older_files *older = &past->older;
	int64_t first_ns = older->count ? older->items[0].listed->started_ns : older->from_ns;
	int64_t end_ns = event_end_ns(event);

	if (event->kind == EVENT_PROPERTY || end_ns < first_ns - MAX_CLOCK_GAP_NS ||
	    end_ns > past->recent->now_ns + MAX_CLOCK_GAP_NS)
		return true;
	return event_nesting_end_ns(event) >= older->from_ns && event->ts_ns < older->to_ns;
}

void joined_past_find(struct joined_past *past, struct recent_past *recent, int64_t from_ns,
		      int64_t to_ns)
{
	struct older_files *older = &past->older;

	*past = (struct joined_past){ .recent = recent,
				      .older = { .dir = recent->files_dir,
						 .steps = &recent->window.steps,
						 .from_ns = from_ns,
						 .to_ns = to_ns,
						 .first_in_spool = recent->window.first_segment,
						 .kept_since_ns = recent->window.kept_since_ns },
				      .in_window = { overlaps_window } };
	if (!*older->dir || older->kept_since_ns < from_ns)
		return;

	int err = older_files_find(older);

	if (err)
		log_warning("older events are left out: cannot read the files in %s: %s",
			    older->dir, strerror(-err));
	if (older->unjoinable)
		log_warning(
			"older events are in %s files, %s; add perfetto to the output's formats",
			older->unjoinable->name,
			format_tells_time(older->unjoinable)
				? "whose cut slices cannot be joined"
				: "which lack the time of day and are left out");
}

bool joined_past_needs_files(const struct joined_past *past)
{
	return past->older.count || past->recent->window.kept_since_ns > past->recent->window.to_ns;
}

static int read_files(const struct older_files *older, struct loader *loader, struct error *error)
{
	int err = 0;

	loader->file_total = loader->has_chosen_files ? loader->chosen_files.count : older->count;
	for (size_t i = 0; i < older->count && !err; i++)
		err = loader_read_listed(loader,
					 &(struct saved_file){ .path = older->items[i].listed->path,
							       .fd = older->items[i].fd },
					 error);
	return err ? err
		   : loader_check_scratch(loader, later_files_add_open_slices(older, loader),
					  error);
}

static const struct event *apply_rules(void *chain, const struct event *event)
{
	return chain ? chain_apply(chain, event) : event;
}

/* The files have been through the daemon's rules already, so only this part goes through them. */
static int join_spool_part(const struct joined_past *past, struct timeline *part,
			   struct catalog *catalog, struct loader *loader)
{
	int err = timeline_close(part);

	if (err)
		return err;
	timeline_set_depth_first(part);

	const struct rules *rules = &past->recent->filtering.config->rules;
	struct decisions decisions;
	struct chain_options options = { .catalog = catalog,
					 .track_table = timeline_track_table(part),
					 .rules = { rules },
					 .decisions = &decisions };

	decisions_init(&decisions, rules_count_keep_traces(rules, NULL),
		       loader_timeline_options(loader).memory_bytes / 4, loader->scratch_dir);
	if (decisions.all_rules)
		err = decide_traces(part, &options, 1, NULL, NULL);

	struct chain *chain = chain_new(&options);

	if (!err)
		err = scan_join(&loader->files, part,
				(struct join_options){
					.follows_json = older_files_end_in_json(&past->older),
					.select = apply_rules,
					.context = chain });
	chain_free(chain);

	int decisions_err = decisions_free(&decisions);

	return err ? err : decisions_err;
}

/* The spool is read first, before the daemon removes more of it, and joined last. If it starts
 * after the window, its part is only the slices that have been open all along. */
int joined_past_load(struct joined_past *past, struct loader *loader, struct error *error)
{
	const struct older_files *older = &past->older;
	struct timeline_options options = loader_timeline_options(loader);
	struct source_counts source_counts = { 0 };
	struct catalog catalog;

	catalog_init(&catalog);
	options.catalog = &catalog;
	options.source_counts = &source_counts;
	/* Both timelines are in memory at once. With less than this, merging gets much slower. */
	options.memory_bytes /= 6;
	/* After pieces that stay apart, a whole slice would repeat them. */
	past->recent->window.earlier = older->unjoinable && format_tells_time(older->unjoinable) &&
						       older_files_end_in_json(older)
					       ? EARLIER_AS_PIECE
					       : EARLIER_TO_JOIN;
	/* The daemon's rules run on this part before a trace is chosen, and may go by other traces.
	 */
	if (!past->recent->filtering.config->rules.count)
		past->recent->window.event_filter = &loader->of_spool;
	if (!loader->window)
		loader_set_filter(loader, &past->in_window);

	struct timeline *part = timeline_new(&options);
	int err = loader_list_source_maps(loader, error);

	if (!err)
		err = recent_past_read(past->recent, part, options, error);
	if (!err)
		err = read_files(older, loader, error);
	if (!err)
		err = loader_check_scratch(loader, join_spool_part(past, part, &catalog, loader),
					   error);
	timeline_free(part);
	source_counts_free(&source_counts);
	catalog_free(&catalog);
	return err ? err : loader_close(loader, error);
}

void joined_past_free(struct joined_past *past)
{
	older_files_free(&past->older);
}
