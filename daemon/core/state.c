#include "daemon/core/state.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/outputs/file_names.h"
#include "daemon/outputs/host.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static int check_dir(const char *dir, int err)
{
	if (err == -EWOULDBLOCK)
		log_error("another traced is using %s; give this one a different --out", dir);
	else if (err)
		log_error("cannot %s the directory %s: %s",
			  access(dir, F_OK) == 0 && err != -ENOTDIR ? "use" : "create", dir,
			  strerror(-err));
	return err;
}

/* Each segment starts with all metadata, so the newest that has a whole block is enough for them.
 * The very newest is taken up again if it has no events, so that a restart skips no number. */
static int read_segment(struct state *state, const char *dir, uint64_t number, bool *has_blocks)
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
		log_error(
			"%s was written by a later version of traced; run that version, or move the file away",
			path);
	else if (err)
		log_error("cannot read %s: %s", path, strerror(-err));
	free(path);
	return err;
}

static int read_spool(struct state *state, const char *dir)
{
	struct store_listing segments;
	bool has_blocks = false;
	int err = store_list(dir, STORE_SEGMENT, &segments);

	if (err)
		log_error("cannot read %s: %s", dir, strerror(-err));
	for (size_t i = segments.count; i-- && !err && !has_blocks;)
		err = read_segment(state, dir, segments.numbers[i], &has_blocks);
	state->first_segment = segments.count ? segments.numbers[0] : state->open_segment;
	free(segments.numbers);
	return err;
}

int state_open(struct state *state, const struct config *config)
{
	int err = 0;

	*state = (struct state){ .open_segment = 1 };
	for (size_t i = 0; i < config->output_count && !err; i++) {
		const char *dir = config->outputs[i].dir;

		if (!config->outputs[i].forward)
			err = check_dir(
				dir, dir_lock_take(&state->output_locks[i], dir, OUTPUT_DIR_MODE));
	}
	if (err ||
	    (err = check_dir(config->state_dir, state_dir_open(&state->dir, config->state_dir))))
		return err;
	atomic_file_remove_leftovers(config->state_dir, "*");
	/* Even if the state was deleted, no earlier file's number is used again. */
	for (size_t i = 0; i < config->output_count; i++) {
		if (config->outputs[i].forward)
			continue;
		atomic_file_remove_leftovers(config->outputs[i].dir, OUTPUT_FILE_PATTERN);
		state->open_segment =
			MAX(state->open_segment, output_last_number(config->outputs[i].dir) + 1);
	}

	struct store_listing outbox;

	store_list(config->state_dir, STORE_OUTBOX, &outbox);
	if (outbox.count)
		state->open_segment =
			MAX(state->open_segment, outbox.numbers[outbox.count - 1] + 1);
	free(outbox.numbers);
	if ((err = read_spool(state, config->state_dir)))
		return err;

	uint64_t run;

	arc4random_buf(&run, sizeof(run));
	source_offsets_set(&state->source_offsets, HOST_RUN_KEY, STR_OF_VALUE(run));
	return 0;
}

void state_close(struct state *state)
{
	for (size_t i = 0; i < CONFIG_MAX_OUTPUTS; i++)
		dir_lock_release(state->output_locks[i]);
	state_dir_close(&state->dir);
}
