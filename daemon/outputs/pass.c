#include "daemon/outputs/pass.h"

#include <inttypes.h>
#include <malloc.h>
#include <unistd.h>

#include "daemon/outputs/fault_guard.h"
#include "daemon/requests/pass_counter.h"
#include "lib/base/alloc.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

#define EACH_DELIVERY(delivery, pass)                                                              \
	for (struct delivery **at_ = (pass)->deliveries, *(delivery);                              \
	     at_ < (pass)->deliveries + (pass)->spool.config->output_count && ((delivery) = *at_); \
	     at_++)

static const struct output_kind *kind_of(const struct delivery *delivery)
{
	return output_kind_of(delivery->settings);
}

static void restore_checkpoint(const struct held_checkpoint *checkpoint, const char *dir)
{
	char *path = store_path(dir, checkpoint->number, STORE_CHECKPOINT);
	struct stat held;

	if (checkpoint->number && fstat(checkpoint->fd, &held) == 0 && !held.st_nlink &&
	    access(path, F_OK) < 0)
		block_file_copy(checkpoint->fd, (uint64_t)held.st_size, path);
	free(path);
}

static void hold_checkpoint(struct held_checkpoint *checkpoint, const char *dir, uint64_t number)
{
	int fd = number >= checkpoint->number ? store_open(dir, number, STORE_CHECKPOINT) : -1;

	if (fd < 0)
		return;
	held_checkpoint_close(checkpoint);
	*checkpoint = (struct held_checkpoint){ number, fd };
}

void held_checkpoint_close(struct held_checkpoint *checkpoint)
{
	if (checkpoint->number)
		close(checkpoint->fd);
}

/* Also sets aside the segment's checkpoint, which may be what caused the crashes. */
static void set_aside(const char *dir, uint64_t segment)
{
	char *paths[] = { store_path(dir, segment, STORE_SEGMENT),
			  store_path(dir, store_checkpoint_for(dir, segment), STORE_CHECKPOINT) };

	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		block_file_set_aside(paths[i]);
		unlink(paths[i]);
		free(paths[i]);
	}
}

/* Segment numbers have gaps where files were lost. */
static uint64_t segment_after(const struct pass *pass)
{
	struct store_listing segments;
	uint64_t next = pass->spool.open_segment;

	if (store_list(pass->spool.dir->path, STORE_SEGMENT, &segments) < 0)
		next = pass->segment + 1;
	for (size_t i = segments.count; i-- && segments.numbers[i] > pass->segment;)
		next = MIN(next, segments.numbers[i]);
	free(segments.numbers);
	return next;
}

static void fail_all(struct pass *pass, int err)
{
	EACH_DELIVERY(delivery, pass)
		DELIVERY_FAIL(delivery, err, "cannot finish segment %" PRIu64 " in %s: %s",
			      pass->segment, pass->spool.dir->path, strerror(-err));
}

/* Returns whether any output takes the segment. */
static bool admit(struct pass *pass, struct segment *segment)
{
	bool is_wanted = false;

	EACH_DELIVERY(delivery, pass) {
		if (kind_of(delivery)->admit)
			kind_of(delivery)->admit(delivery, segment);
		is_wanted |= delivery->segment && !delivery->err;
	}
	return is_wanted;
}

/* The rules of all outputs run, even of those not in the pass: the counts and the checkpoint depend
 * on them. */
static void export(struct pass *pass, struct segment *segment, struct export_route *routes)
{
	const struct config *config = pass->spool.config;
	struct export_route *route = routes;

	EACH_DELIVERY(delivery, pass)
		kind_of(delivery)->plan(delivery, segment, route++);

	struct pass_counter *counter =
		config->metrics.address.len ? pass_counter_new(pass->requests, segment,
							       &config->rules, pass->is_inherited)
					    : NULL;

	timeline_track_table(segment->timeline)->next_match_ns = &pass->next_match_ns;

	int err = segment_export(segment, routes, config->output_count, segment->rules);

	pass_counter_end(counter, !err);
	if (err)
		fail_all(pass, err);
	route = routes;
	EACH_DELIVERY(delivery, pass) {
		delivery->events = route->kept;
		kind_of(delivery)->finish(delivery, route++);
	}
}

static struct memory_shares shares_for_pass(const struct config *config)
{
	for (size_t i = 0; i < config->output_count; i++)
		if (rules_count_keep_traces(&config->rules, &config->outputs[i].rules))
			return memory_shares_for_deciding(config->memory_bytes);
	return config_memory_shares(config);
}

static void read_segment(struct pass *pass)
{
	const char *dir = pass->spool.dir->path;
	const struct config *config = pass->spool.config;
	struct memory_shares shares = shares_for_pass(config);
	struct export_route routes[CONFIG_MAX_OUTPUTS], *route = routes;
	struct segment segment = { .state_dir = dir,
				   .routes = routes,
				   .frame_mapper = pass->spool.frame_mapper,
				   .route_count = config->output_count,
				   .rules = { .rules = &config->rules,
					      .rule_counts = pass->rule_counts,
					      .mode = OUTPUT_FILE_MODE },
				   .decision_bytes = shares.decisions,
				   .number = pass->segment,
				   .memory_bytes = shares.sorting,
				   .checkpoint_halvings = shares.checkpoint_halvings,
				   .count_received = pass->is_inherited };
	struct stat status = store_status(dir, pass->segment, STORE_SEGMENT);

	EACH_DELIVERY(delivery, pass)
		*route++ =
			(struct export_route){ .rules = &delivery->settings->rules,
					       .rule_counts = delivery->rule_counts,
					       .key = store_consumer_key(delivery->settings->dir),
					       .is_in_fleet = kind_of(delivery)->is_in_fleet };
	segment.needs_all_spans =
		config->metrics.address.len &&
		pass_counter_needs_trees(pass->requests, pass->segment, pass->is_inherited);
	pass->is_missing = !status.st_nlink;
	pass->segment_bytes = (uint64_t)status.st_size;
	restore_checkpoint(pass->checkpoint, dir);
	pass->is_set_aside = fault_guard_begin(dir, pass->segment) >= FAULTS_BEFORE_SETTING_ASIDE;
	if (pass->is_set_aside)
		set_aside(dir, pass->segment);

	int err = admit(pass, &segment) ? segment_load(&segment) : 0;

	if (err)
		fail_all(pass, err);
	else if (segment.timeline)
		export(pass, &segment, routes);
	fault_guard_end();
	hold_checkpoint(pass->checkpoint, dir, pass->segment + 1);
	pass->next_segment = segment_after(pass);
	pass->is_damaged = segment.damaged;
	named_counts_add(&pass->counts, &segment.source_counts, &segment.catalog);
	segment_free(&segment);
}

void pass_run(struct pass *pass)
{
	int err = state_dir_restore(pass->spool.dir);

	pass->spool.frame_mapper = pass_maps_begin(pass->maps, &pass->spool);
	EACH_DELIVERY(delivery, pass)
		delivery->spool.frame_mapper = pass->spool.frame_mapper;
	if (err)
		fail_all(pass, err);
	else if (pass->segment)
		read_segment(pass);
	EACH_DELIVERY(delivery, pass)
		if (delivery->output && !delivery->err && kind_of(delivery)->stage)
			kind_of(delivery)->stage(delivery, delivery->segment ? pass->next_segment
									     : delivery->cursor);
	pass_maps_end(pass->maps);
	malloc_trim(0);
}
