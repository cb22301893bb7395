#include "daemon/core/spool_link.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/path.h"
#include "daemon/base/state_dir.h"
#include "daemon/outputs/otlp/left_queues.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/store.h"

bool spool_is_unfinished(const char *dir, const struct map *cursors)
{
	uint64_t first_needed = cursors->count ? UINT64_MAX : 0;
	bool any = store_bytes(dir, STORE_OUTBOX, 0, UINT64_MAX) ||
		   queue_stored_bytes(dir, STORE_BATCHES) || left_queues_have_requests(dir);
	struct store_listing segments;

	for (size_t i = 0; i < cursors->capacity; i++)
		if (cursors->slots[i].value)
			first_needed = MIN(first_needed, cursors->slots[i].value);
	store_list(dir, STORE_SEGMENT, &segments);
	for (size_t i = 0; i < segments.count && !any; i++)
		any = segments.numbers[i] >= first_needed &&
		      store_started_ns(dir, segments.numbers[i]);
	free(segments.numbers);
	return any;
}

static void remove_link(char **link)
{
	if (*link)
		unlink(*link);
	free(*link);
	*link = NULL;
}

void spool_link_make(char **link, const char *next_state_dir, const char *state_dir)
{
	remove_link(link);
	if (is_same_path(next_state_dir, state_dir))
		return;
	*link = must_format(SPOOL_LINK_PATH, next_state_dir);
	unlink(*link);

	char *real = realpath(state_dir, NULL);

	if (!real || file_make_dirs(next_state_dir, STATE_DIR_MODE) < 0 || symlink(real, *link) < 0)
		log_warning("cannot write %s: %s", *link, strerror(errno));
	free(real);
}

void spool_link_settle(char *link, const char *state_dir)
{
	struct map cursors = { 0 };

	if (link && store_load_cursors(state_dir, &cursors) &&
	    !spool_is_unfinished(state_dir, &cursors))
		remove_link(&link);
	map_free(&cursors);
	free(link);
}
