#include "daemon/query/later_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/query/input.h"
#include "daemon/query/loader.h"
#include "lib/base/file.h"
#include "lib/timeline/checkpoint.h"

struct search {
	struct event_filter event_filter;
	struct event_consumer to_open_slices;
	struct timeline *open_slices;
	int64_t to_ns;
	struct buffer begin;
	bool found;
};

/* A loader keeps begins and ends anyway, and of our files only cut slices are read as those. */
static bool take_property(struct event_filter *event_filter, const struct event *event)
{
	/* As carried, so that a process with no open slice stays out. */
	if (event->kind == EVENT_PROPERTY)
		timeline_add_carried(
			CONTAINER_OF(event_filter, struct search, event_filter)->open_slices,
			event);
	return false;
}

/* One that seems older than any can be carried is on a clock of its own. */
static void take_slice(struct event_consumer *consumer, const struct event *slice)
{
	struct search *search = CONTAINER_OF(consumer, struct search, to_open_slices);
	struct event_extras extras = event_extras(slice);
	struct event begin = *slice;

	if (slice->kind != EVENT_SLICE || slice->ts_ns >= search->to_ns ||
	    slice->ts_ns < search->to_ns - CHECKPOINT_BEGIN_MAX_AGE_NS)
		return;
	begin.kind = EVENT_BEGIN;
	begin.flags = (uint16_t)((begin.flags & ~EVENT_UNFINISHED) | EVENT_CONTINUED);
	begin.stack_slot = 0;
	search->begin.len = 0;
	event_append(&search->begin, &begin, event_args(slice), &extras);
	timeline_add(search->open_slices, buffer_str(&search->begin));
	search->found = true;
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

static void read_files(struct loader *loader, const struct finished_file *files, size_t count)
{
	uint64_t bytes = 0;
	struct stat status;

	loader->allows_empty = true;
	loader->file_total = count;
	for (size_t i = 0; i < count && bytes < LATER_FILES_MAX_BYTES; i++) {
		if (files[i].format != joinable_format() || access(files[i].path, R_OK) < 0 ||
		    stat(files[i].path, &status) < 0)
			continue;
		bytes += (uint64_t)status.st_size;
		input_load(loader, files[i].path);
	}
	loader_drain(loader);
}

int later_files_save_open_slices(const struct finished_file *files, size_t count, int64_t to_ns)
{
	struct search search = { .event_filter = { take_property },
				 .to_open_slices = { take_slice },
				 .to_ns = to_ns };
	struct loader loader;

	loader_init(&loader);

	struct timeline_options options = loader_timeline_options(&loader);

	search.open_slices = timeline_new(&options);
	loader.event_filter = &search.event_filter;
	read_files(&loader, files, count);

	int err = timeline_close(loader.timeline);

	err = err ? err : timeline_drain(loader.timeline, &search.to_open_slices);
	timeline_free(loader.timeline);
	loader.timeline = search.open_slices;
	loader.event_filter = NULL;
	if (!err)
		err = search.found ? timeline_close(loader.timeline) : -ENOENT;

	int fd = err ? err : save(&loader);

	buffer_free(&search.begin);
	loader_free(&loader);
	return fd;
}
