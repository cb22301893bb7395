#include "daemon/core/state.h"

#include <errno.h>

#include "daemon/outputs/otlp/left_queues.h"
#include "lib/base/alloc.h"
#include "lib/base/atomic_file.h"
#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* Each segment starts with all source offsets, so they are read from the newest segment that has a
 * whole block. The last segment is reused if it has no events, so that a restart skips no
 * number. */
static int read_segment(struct state *state, const char *dir, uint64_t number, bool *has_blocks,
			struct error *error)
{
	char *path = store_path(dir, number, STORE_SEGMENT);
	struct block_file file;
	struct block block;
	bool has_events = false;

	block_file_open(&file, path, NULL);
	while (block_file_next(&file, &block)) {
		source_offsets_read(&state->source_offsets, block.metadata);
		has_events |= block.events.len > 0;
	}
	*has_blocks = file.offset;
	if (!state->last.segment)
		state->last = (struct spool_position){ .segment = number, .offset = file.offset };
	if (has_events || file.damaged || state->open_segment > number) {
		state->open_segment = MAX(state->open_segment, number + 1);
	} else {
		state->open_segment = number;
		state->open_segment_bytes = file.offset;
	}

	int err = block_file_close(&file);

	if (err == -EPROTONOSUPPORT)
		error_set(
			error, err,
			"%s was written by a later version of traced; run that version, or move the file away",
			path);
	else if (err)
		error_set(error, err, "cannot read %s: %s", path, strerror(-err));
	free(path);
	return err;
}

static int read_spool(struct state *state, const char *dir, struct error *error)
{
	struct store_listing segments;
	bool has_blocks = false;
	int err = store_list(dir, STORE_SEGMENT, &segments);

	if (err)
		error_set(error, err, "cannot read %s: %s", dir, strerror(-err));
	for (size_t i = segments.count; i-- && !err && !has_blocks;)
		err = read_segment(state, dir, segments.numbers[i], &has_blocks, error);
	state->first_segment = segments.count ? segments.numbers[0] : state->open_segment;
	free(segments.numbers);
	return err;
}

int state_open(struct state *state, const char *dir, uint64_t last_used, struct error *error)
{
	uint64_t run;

	*state = (struct state){ 0 };

	int err = state_dir_open(&state->dir, dir);

	if (err)
		return dir_lock_explain(error, err, dir);
	atomic_file_remove_leftovers(dir, "*");
	last_used = MAX(last_used, left_queues_last_segment(dir));
	last_used = MAX(last_used, queue_last_segment(dir, STORE_BATCHES));
	state->open_segment = 1 + MAX(last_used, queue_last_segment(dir, STORE_OUTBOX));
	if ((err = read_spool(state, dir, error)))
		return err;
	arc4random_buf(&run, sizeof(run));
	source_offsets_set(&state->source_offsets, STORE_RUN_KEY, STR_OF_VALUE(run));
	return 0;
}
