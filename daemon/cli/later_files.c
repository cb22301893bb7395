#include "daemon/cli/later_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/cli/input.h"
#include "daemon/cli/loader.h"
#include "lib/base/file.h"
#include "lib/timeline/carry.h"

struct search {
	struct loader loader;
	int64_t to_ns;
	struct buffer begins;
	bool found;
};

/* Of our files, only the pieces of a slice are read as a begin, which has the time of the first.
 * One that seems older than any can be carried is on a clock of its own. */
static bool was_open(const struct search *search, const struct event *event)
{
	return event->kind == EVENT_BEGIN && event->ts_ns < search->to_ns &&
	       event->ts_ns >= search->to_ns - CARRY_BEGIN_MAX_AGE_NS;
}

static void take_begins(struct batch *batch)
{
	struct search *search = CONTAINER_OF(batch, struct search, loader.batch);

	EACH_EVENT(event, buffer_str(&batch->events)) {
		if (event->kind == EVENT_PROPERTY) {
			/* As carried, so that a process with no such slice stays out. */
			timeline_add_carried(search->loader.timeline, event);
		} else if (was_open(search, event)) {
			struct event_extras extras = event_extras(event);
			struct event piece = *event;

			piece.flags |= EVENT_CONTINUED;
			event_append(&search->begins, &piece, event_args(event), &extras);
			search->found = true;
		}
	}
	timeline_add(search->loader.timeline, buffer_str(&search->begins));
	search->begins.len = batch->events.len = 0;
}

static int save(struct loader *loader)
{
	struct export_file file = { .format = joinable_format(),
				    .fd = file_open_scratch(loader->scratch_dir) };
	struct export_route route = { .files = &file, .file_count = 1 };
	struct filtering no_rules = { .config = config_new() };
	int fd = file.fd;

	if (fd >= 0 && !(loader_export(loader, &no_rules, &route) && route.written)) {
		close(fd);
		fd = route.error ? route.error : -EIO;
	}
	filtering_free(&no_rules);
	return fd;
}

int later_files_save_open_slices(const struct finished_file *files, size_t count, int64_t to_ns)
{
	struct search search = { .to_ns = to_ns };
	uint64_t bytes = 0;
	struct stat status;

	loader_init(&search.loader);
	search.loader.allows_empty = true;
	search.loader.batch.drain = take_begins;
	search.loader.file_total = count;
	for (size_t i = 0; i < count && bytes < LATER_FILES_MAX_BYTES; i++) {
		if (files[i].format != joinable_format() || access(files[i].path, R_OK) < 0 ||
		    stat(files[i].path, &status) < 0)
			continue;
		bytes += (uint64_t)status.st_size;
		input_load(&search.loader, files[i].path);
	}
	take_begins(&search.loader.batch);

	int fd = !search.found                          ? -ENOENT
		 : loader_load(&search.loader, NULL, 0) ? save(&search.loader)
							: -EIO;

	buffer_free(&search.begins);
	loader_free(&search.loader);
	return fd;
}
