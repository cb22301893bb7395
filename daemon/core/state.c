#include "daemon/core/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/outputs/file_names.h"
#include "daemon/outputs/host.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static int make_dir(const char *dir, mode_t mode)
{
	int err = file_make_dirs(dir, mode);

	if (err)
		log_error("cannot create the directory %s: %s", dir, strerror(-err));
	return err;
}

static int lock(struct state *state, const char *dir)
{
	state->lock_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	int err = state->lock_fd < 0 || flock(state->lock_fd, LOCK_EX | LOCK_NB) < 0 ||
				  access(dir, W_OK) < 0
			  ? -errno
			  : 0;

	if (err == -EWOULDBLOCK)
		log_error("another traced is using %s; give this one a different --out", dir);
	else if (err)
		log_error("cannot use %s: %s", dir, strerror(-err));
	return err;
}

/* Each segment starts with all marks, so the newest that has a whole block is enough for them.
 * The very newest is taken up again if it has no events, so that a restart skips no number. */
static int read_segment(struct state *state, const char *dir, uint64_t number, bool *has_blocks)
{
	char *path = store_path(dir, number, STORE_SEGMENT);
	struct block_file file;
	struct block block;
	bool has_events = false;

	block_file_open(&file, path, NULL);
	while (block_file_next(&file, &block)) {
		marks_read(&state->marks, block.marks);
		has_events |= block.events.len > 0;
	}
	*has_blocks = file.offset;
	/* A killed process may have left it unsynced, and its marks are now taken as safe. */
	store_sync_segment(dir, number);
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

	*state = (struct state){ .lock_fd = -1, .open_segment = 1 };
	for (size_t i = 0; i < config->output_count && !err; i++)
		err = config->outputs[i].forward
			      ? 0
			      : make_dir(config->outputs[i].dir, OUTPUT_DIR_MODE);
	if (err || (err = make_dir(config->state_dir, 0700)) ||
	    (err = lock(state, config->state_dir)))
		return err;
	draft_remove_leftovers(config->state_dir, "*");
	/* Even if the state was deleted, no earlier file's number is used again. */
	for (size_t i = 0; i < config->output_count; i++) {
		if (config->outputs[i].forward)
			continue;
		draft_remove_leftovers(config->outputs[i].dir, OUTPUT_FILE_PATTERN);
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
	marks_set(&state->marks, HOST_RUN_KEY, STR_OF_VALUE(run));
	return 0;
}

void state_close(struct state *state)
{
	if (state->lock_fd >= 0)
		close(state->lock_fd);
}
