#include "daemon/outputs/cleanup.h"

#include <sys/statvfs.h>

#include "daemon/outputs/cursors.h"
#include "lib/spool/store.h"

/* Finished segments may take half of the spool's limit, and an eighth of the free space. */
static uint64_t max_finished_bytes(const struct spool_view *spool)
{
	return spool_disk_budget(spool, (uint64_t)spool->config->spool_bytes / 2, 8);
}

/* While another output works, a failing one skips its oldest segments: a full spool would stop
 * both. */
static void skip_for_failing_outputs(struct cleanup *cleanup)
{
	size_t count = cleanup->spool.config->output_count;
	uint64_t working_cursor = UINT64_MAX, first_kept = 0;

	for (size_t i = 0; i < count; i++)
		if (!cleanup->is_failing[i])
			working_cursor = MIN(working_cursor, cleanup->cursors[i]);
	for (size_t i = 0; i < count && working_cursor != UINT64_MAX; i++) {
		if (!cleanup->is_failing[i])
			continue;
		if (!first_kept)
			first_kept =
				store_first_within(cleanup->spool.dir->path, working_cursor,
						   max_finished_bytes(&cleanup->spool), UINT64_MAX);
		/* It keeps the newest segment, so that it has one to retry. */
		cleanup->cursors[i] = MAX(cleanup->cursors[i], MIN(first_kept, working_cursor - 1));
	}
}

/* Each segment uses two inodes, and enough must be left for the outputs. */
static uint64_t max_finished_count(const char *dir)
{
	struct statvfs disk;

	return statvfs(dir, &disk) == 0 && disk.f_files ? disk.f_favail / 8 : UINT64_MAX;
}

/* INT64_MAX if nobody needs any finished segment. */
static int64_t needed_since_ns(const struct spool_view *spool, uint64_t first_needed)
{
	const struct config *config = spool->config;

	if (spool->is_last && !config_looks_back(config))
		return INT64_MAX;

	int64_t settled_ns = spool_settled_ns(spool, first_needed);
	int64_t since_ns = config->look_back_ns ? settled_ns - config->look_back_ns : INT64_MAX;

	for (size_t i = 0; i < config->output_count; i++) {
		const struct output_kind *kind = output_kind_of(&config->outputs[i]);

		if (kind->needs_since_ns)
			since_ns = MIN(since_ns, kind->needs_since_ns(spool, &config->outputs[i],
								      settled_ns));
	}
	return since_ns;
}

/* Whether all of its events arrived before `since_ns`. */
static bool is_older(const struct spool_view *spool, uint64_t segment, int64_t since_ns)
{
	return since_ns == INT64_MAX ||
	       store_opened_ns(spool->dir->path, segment + 1) +
			       clock_steps_since(&spool->steps, segment + 1) <
		       since_ns;
}

static void remove_old(struct cleanup *cleanup)
{
	const struct spool_view *spool = &cleanup->spool;
	const char *dir = spool->dir->path;
	uint64_t first_needed = cleanup->first_needed;
	uint64_t first_kept = store_first_within(dir, first_needed, max_finished_bytes(spool),
						 max_finished_count(dir));
	int64_t since_ns =
		first_kept < first_needed ? needed_since_ns(spool, first_needed) : INT64_MAX;

	while (first_kept < first_needed && is_older(spool, first_kept, since_ns))
		first_kept++;
	store_remove_before(dir, first_kept);
	if ((cleanup->oldest_ns = store_opened_ns(dir, first_kept)))
		cleanup->oldest_ns += clock_steps_since(&spool->steps, first_kept);
	if (first_kept < first_needed)
		cleanup->again_after_ms =
			(uint64_t)(MIN(MAX((spool_now_ns(spool) - since_ns) / 4, NS_PER_SECOND),
				       NS_PER_MINUTE) /
				   NS_PER_MS);
}

void cleanup_run(struct cleanup *cleanup)
{
	const struct config *config = cleanup->spool.config;
	uint64_t was_needed = cleanup->first_needed;

	cleanup->first_needed = UINT64_MAX;
	skip_for_failing_outputs(cleanup);
	for (size_t i = 0; i < config->output_count; i++)
		cleanup->first_needed = MIN(cleanup->first_needed, cleanup->cursors[i]);
	if (cleanup->first_needed > was_needed)
		cleanup->freed_bytes = store_bytes(config->state_dir, STORE_SEGMENT, was_needed,
						   cleanup->first_needed);
	/* If this fails, a later process only writes the same files again. */
	if (cleanup->saves_cursors)
		cursors_save(config, cleanup->cursors);
	remove_old(cleanup);
}
