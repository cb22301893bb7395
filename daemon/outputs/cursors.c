#include "daemon/outputs/cursors.h"

#include "daemon/base/log.h"
#include "lib/spool/store.h"

void cursors_load(struct output_set *set, uint64_t first_segment, uint64_t open_segment)
{
	const struct config *config = set->config;
	uint64_t unfinished = UINT64_MAX, cursors[CONFIG_MAX_OUTPUTS] = { 0 }, *cursor = cursors;
	struct map saved = { 0 };

	if (!store_load_cursors(config->state_dir, &saved))
		log_error(
			"%s/cursors is damaged and set aside; files that are still in the spool are written again",
			config->state_dir);
	/* An output that is new or renamed starts with what the others have not finished. */
	for (size_t i = 0; i < saved.capacity; i++)
		if (saved.slots[i].value)
			unfinished = MIN(unfinished, saved.slots[i].value);
	EACH_OUTPUT(output, set) {
		uint64_t next = map_get(&saved, store_consumer_key(output->settings->dir));

		if (!next && saved.count)
			next = unfinished;
		*cursor++ = output->cursor = output->saved_cursor =
			MIN(MAX(next, first_segment), open_segment);
	}
	/* Saved now, so that even after an early crash the next start knows the spool's outputs. */
	if (!saved.count)
		cursors_save(config, cursors);
	map_free(&saved);
}

int cursors_save(const struct config *config, const uint64_t *cursors)
{
	struct map by_key = { 0 };

	for (size_t i = 0; i < config->output_count; i++)
		map_set(&by_key, store_consumer_key(config->outputs[i].dir), cursors[i]);

	int err = store_save_cursors(config->state_dir, &by_key);

	map_free(&by_key);
	return err;
}
