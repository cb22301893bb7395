#include "daemon/query/later_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/scan/join.h"
#include "lib/timeline/checkpoint.h"

struct search {
	int64_t to_ns;
	struct buffer piece;
};

/* A loader keeps begins and ends anyway, and of our files only cut slices are read as those. */
static bool is_property(struct event_filter *event_filter, const struct event *event)
{
	(void)event_filter;
	return event->kind == EVENT_PROPERTY;
}

/* A slice that seems too old for a checkpoint to have held it is on another clock. */
static const struct event *as_open_piece(void *context, const struct event *slice)
{
	struct search *search = context;
	struct event_extras extras = event_extras(slice);
	struct event piece = *slice;

	if (slice->kind != EVENT_SLICE || slice->ts_ns >= search->to_ns ||
	    slice->ts_ns < search->to_ns - CHECKPOINT_BEGIN_MAX_AGE_NS)
		return NULL;
	piece.flags |= EVENT_CONTINUED | EVENT_UNFINISHED;
	search->piece.len = 0;
	return event_append(&search->piece, &piece, event_args(slice), &extras);
}

/* The window is worth having without a file that cannot be read. */
static void read_files(struct loader *loader, const struct finished_file *files, size_t count)
{
	uint64_t bytes = 0;
	struct stat status;
	struct error error;

	loader->file_total = count;
	for (size_t i = 0; i < count && bytes < LATER_FILES_MAX_BYTES; i++) {
		if (files[i].format != joinable_format() || access(files[i].path, R_OK) < 0 ||
		    stat(files[i].path, &status) < 0)
			continue;
		bytes += (uint64_t)status.st_size;
		if (loader_read(loader, &(struct saved_file){ .path = files[i].path, .fd = -1 },
				&error))
			log_error_of(&error);
	}
	progress_clear(&loader->progress);
}

int later_files_add_open_slices(const struct older_files *older, struct loader *loader)
{
	struct event_filter properties = { is_property };
	struct search search = { .to_ns = older->to_ns };
	struct loader later;

	if (!older->later_count || older_files_end_in_json(older))
		return 0;
	loader_init(&later);
	loader_set_filter(&later, &properties);
	read_files(&later, older->later, older->later_count);

	int err = timeline_close(later.timeline);

	if (!err)
		err = scan_join(&loader->files, later.timeline,
				(struct join_options){ .is_from_files = true,
						       .select = as_open_piece,
						       .context = &search });
	buffer_free(&search.piece);
	loader_free(&later);
	return err;
}
