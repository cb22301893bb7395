#include "daemon/query/loader.h"

#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/outputs/file_names.h"
#include "daemon/query/input.h"
#include "lib/base/alloc.h"

/* A file's events may be far larger than a socket's, since it has the memory to itself. */
#define MAX_EVENT_BYTES (256 * MiB)
#define SORT_BYTES (20 * MiB)

/* A begin or an end is judged later, as its slice. */
static void sift(struct event_filter *event_filter, struct buffer *events)
{
	size_t kept = 0;

	for (size_t at = 0, size; at < events->len; at += size) {
		const struct event *event = (const struct event *)(events->data + at);

		size = event->size;
		if (event->kind == EVENT_BEGIN || event->kind == EVENT_END ||
		    event_filter->passes(event_filter, event)) {
			memmove(events->data + kept, event, size);
			kept += size;
		}
	}
	events->len = kept;
}

/* Only what takes time counts as a slice or a sample, since a flame graph shows nothing else. */
static unsigned content_read(const struct event *event)
{
	bool lasts = event->kind == EVENT_BEGIN || event->dur_ns || event->flags & EVENT_UNFINISHED;

	switch (event->kind) {
	case EVENT_SLICE:
	case EVENT_BEGIN:
		return !lasts                  ? CONTENT_INSTANTS
		       : event_is_async(event) ? CONTENT_ASYNC
					       : CONTENT_SLICES;
	case EVENT_SAMPLE:
		return CONTENT_SAMPLES;
	case EVENT_COUNTER:
		return CONTENT_COUNTERS;
	case EVENT_END:
		return event->flags & EVENT_UNFINISHED ? CONTENT_INSTANTS : 0;
	case EVENT_PROPERTY:
	case EVENT_LOSS:
		return 0;
	default:
		return event_is_flow(event) ? CONTENT_FLOWS : CONTENT_INSTANTS;
	}
}

/* Every format has a place for slices or samples, so the first of those ends the search. */
static void note_contents(struct loader *loader, struct str events)
{
	unsigned contents = loader->input_contents;

	EACH_EVENT(event, events) {
		if (event->flags & EVENT_HAS_ID && contents & CONTENT_ASYNC)
			continue;
		if (contents & (CONTENT_SLICES | CONTENT_SAMPLES))
			break;
		contents |= content_read(event);
		loader->has_ends |= event->kind == EVENT_END;
	}
	loader->input_contents = contents;
	loader->contents |= contents;
}

void loader_drain(struct loader *loader)
{
	struct event_buffer *event_buffer = &loader->event_buffer;

	note_contents(loader, buffer_str(&event_buffer->events));
	if (loader->event_filter)
		sift(loader->event_filter, &event_buffer->events);
	timeline_add(loader->timeline, buffer_str(&event_buffer->events));
	buffer_reset(&event_buffer->events, 4 * EVENT_BUFFER_FULL_BYTES);
}

static void drain_event_buffer(struct event_buffer *event_buffer)
{
	loader_drain(CONTAINER_OF(event_buffer, struct loader, event_buffer));
}

struct timeline_options loader_timeline_options(struct loader *loader)
{
	return (struct timeline_options){ .catalog = &loader->catalog,
					  .source_counts = &loader->source_counts,
					  .memory_bytes = SORT_BYTES,
					  .scratch_dir = loader->scratch_dir };
}

void loader_init(struct loader *loader)
{
	const char *scratch_dir = getenv("TMPDIR");

	/* /tmp is often memory, which is what the scratch files are there to spare. */
	*loader = (struct loader){ .scratch_dir =
					   scratch_dir && *scratch_dir ? scratch_dir : "/var/tmp" };
	catalog_init(&loader->catalog);

	struct timeline_options timeline = loader_timeline_options(loader);

	loader->timeline = timeline_new(&timeline);
	loader->event_buffer =
		(struct event_buffer){ .catalog = &loader->catalog, .drain = drain_event_buffer };
	loader->reading = (struct read_context){ .event_buffer = &loader->event_buffer,
						 .max_event_bytes = MAX_EVENT_BYTES,
						 .max_table_bytes = SIZE_MAX / 2,
						 .max_symbol_bytes = SIZE_MAX / 2,
						 .scratch_dir = loader->scratch_dir };
	loader->chunk = must_alloc(sizeof(*loader->chunk));
	progress_init(&loader->progress);
}

void loader_log_scratch_failure(struct loader *loader, int err)
{
	progress_clear(&loader->progress);
	log_error("cannot use scratch files in %s: %s; set TMPDIR to a directory with room",
		  loader->scratch_dir, strerror(-err));
}

static bool load_directory(struct loader *loader, const char *dir)
{
	struct finished_files files;
	int err = finished_files_list(dir, &files);
	bool loaded = !err && files.count;

	if (err)
		log_error("cannot read %s: %s", dir, strerror(-err));
	else if (!files.count)
		log_error(
			"%s holds no file of the daemon's; name the files to read, or first merge them with 'traced convert %s/*.json -o all.pftrace'",
			dir, dir);
	loader->file_total += files.count - 1;
	for (size_t i = 0; i < files.count && loaded; i++)
		loaded = input_load(loader, files.items[i].path);
	finished_files_free(&files);
	return loaded;
}

bool loader_load(struct loader *loader, char *const *paths, size_t count)
{
	struct stat status;

	loader->file_total = count;
	for (size_t i = 0; i < count; i++) {
		bool is_directory = stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode);

		if (!(is_directory ? load_directory(loader, paths[i])
				   : input_load(loader, paths[i])))
			return false;
	}
	loader_drain(loader);
	if (loader->unread && !loader->contents) {
		progress_clear(&loader->progress);
		log_error("%s", loader->unread);
		return false;
	}
	progress_show(&loader->progress, "sorting");

	int err = timeline_close(loader->timeline);

	if (err)
		loader_log_scratch_failure(loader, err);
	return !err;
}

bool loader_check_formats(const struct loader *loader, const struct export_file *files,
			  size_t count)
{
	struct buffer list = { 0 };

	for (size_t i = 0; i < count; i++)
		if (!loader->contents ||
		    output_format_keeps(files[i].format, loader->contents) & loader->contents)
			return true;
	content_list(&list, loader->contents);
	log_error("the input holds only %s, for which the format %s has no place; perfetto has",
		  list.data, files[0].format->name);
	buffer_free(&list);
	return false;
}

bool loader_export(struct loader *loader, struct filtering *filtering, struct export_route *route)
{
	struct export_options export = { .catalog = &loader->catalog,
					 .source_counts = &loader->source_counts,
					 .memory_bytes = SORT_BYTES / 4,
					 .scratch_dir = loader->scratch_dir,
					 .event_filter = loader->event_filter,
					 .mode = loader->is_private ? OUTPUT_FILE_MODE : 0666,
					 .write_empty = true };

	if (!filtering_apply(filtering, &export, route))
		return false;
	progress_show(&loader->progress, "writing");

	int err = export_timeline(loader->timeline, route, 1, &export);

	progress_clear(&loader->progress);
	if (err)
		loader_log_scratch_failure(loader, err);
	return !err;
}

void loader_log_reasons(struct loader *loader)
{
	progress_clear(&loader->progress);
	totals_add_source_counts(&loader->totals, &loader->source_counts, &loader->catalog);
	totals_log_reasons(&loader->totals);
}

void loader_free(struct loader *loader)
{
	timeline_free(loader->timeline);
	read_context_free(&loader->reading);
	event_buffer_free(&loader->event_buffer);
	totals_free(&loader->totals);
	source_counts_free(&loader->source_counts);
	catalog_free(&loader->catalog);
	free(loader->unread);
	free(loader->chunk);
}
