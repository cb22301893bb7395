#include "daemon/query/loader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/outputs/output.h"
#include "lib/base/units.h"
#include "lib/scan/finished_files.h"

#define MAX_REPORTS 20
#define SORT_BYTES (20 * MiB)
#define NAME_CACHE_BYTES (16 * MiB)

static bool passes_own_filter(const struct loader *loader, const struct event *event)
{
	return !loader->event_filter || loader->event_filter->passes(loader->event_filter, event);
}

static bool is_neighbour(const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	return event->kind == EVENT_SAMPLE ||
	       (event->kind == EVENT_SLICE && span && span_is_entry(span));
}

/* A flow point may belong to a slice that reaches into the window. */
static bool may_be_selected(struct event_filter *filter, const struct event *event)
{
	struct loader *loader = CONTAINER_OF(filter, struct loader, of_spool);

	if (loader->window && !loader->places_window && event->kind != EVENT_BEGIN &&
	    event->kind != EVENT_END && event->kind != EVENT_PROPERTY && !event_is_flow(event) &&
	    !window_filter_passes(&loader->as_read, event))
		return false;
	return !loader->trace || trace_choice_may_need(loader->trace, event) ||
	       (loader->keeps_neighbours && is_neighbour(event));
}

/* A begin or an end is judged later, as its slice. */
static bool passes_filter(struct scan *scan, const struct scan_batch *stored,
			  const struct event *event)
{
	struct loader *loader = CONTAINER_OF(scan, struct loader, scan);

	(void)stored;
	if (!may_be_selected(&loader->of_spool, event))
		return false;
	return event->kind == EVENT_BEGIN || event->kind == EVENT_END ||
	       passes_own_filter(loader, event);
}

static bool is_exported(struct event_filter *filter, const struct event *event)
{
	struct loader *loader = CONTAINER_OF(filter, struct loader, of_export);

	if (loader->window && !window_filter_passes(&loader->as_exported, event))
		return false;
	loader->has_exported = true;
	return (!loader->trace || trace_choice_has(loader->trace, event)) &&
	       passes_own_filter(loader, event);
}

static int add_events(struct scan *scan, const struct scan_batch *batch)
{
	timeline_add(CONTAINER_OF(scan, struct loader, scan)->timeline, batch->events);
	return 0;
}

static struct counts *counts_of(struct file_scan *files, struct str source)
{
	return totals_row(&CONTAINER_OF(files, struct loader, files)->totals, source);
}

static void report(struct file_scan *files, const char *name, struct position position,
		   const char *text)
{
	struct loader *loader = CONTAINER_OF(files, struct loader, files);

	if (loader->report_count++ >= MAX_REPORTS)
		return;
	progress_clear(&loader->progress);
	log_warning("%s%s: %s", name, position_text(position).text, text);
}

static void warn_of_map(struct source_maps *maps, const char *script, const char *problem)
{
	struct loader *loader = CONTAINER_OF(maps, struct loader, source_maps);

	if (loader->report_count++ >= MAX_REPORTS)
		return;
	progress_clear(&loader->progress);
	log_warning(SOURCE_MAP_WARNING, script, problem);
}

static void show_reading(struct file_scan *files, uint64_t done_bytes, uint64_t size_bytes)
{
	struct loader *loader = CONTAINER_OF(files, struct loader, files);
	struct buffer text = { 0 };

	if (!progress_is_due(&loader->progress))
		return;
	buffer_format(&text, "reading");
	if (loader->file_total > 1)
		buffer_format(&text, " file %u of %zu", files->file_count, loader->file_total);
	buffer_format(&text, ": %s", format_size(done_bytes).text);
	if (size_bytes)
		buffer_format(&text, " of %s (%u%%)", format_size(size_bytes).text,
			      (unsigned)(100 * done_bytes / size_bytes));
	progress_show(&loader->progress, text.data);
	buffer_free(&text);
}

struct timeline_options loader_timeline_options(struct loader *loader)
{
	return (struct timeline_options){ .catalog = &loader->catalog,
					  .source_counts = &loader->source_counts,
					  .memory_bytes = SORT_BYTES,
					  .frame_mapper = &loader->source_maps.mapper,
					  .scratch_dir = loader->scratch_dir };
}

const char *loader_scratch_dir(void)
{
	const char *dir = getenv("TMPDIR");

	/* /tmp is often memory, and the scratch files exist to save memory. */
	return dir && *dir ? dir : "/var/tmp";
}

void loader_init(struct loader *loader)
{
	static const struct file_scan_ops ops = { counts_of, report, show_reading };

	*loader = (struct loader){ .scratch_dir = loader_scratch_dir() };
	catalog_init(&loader->catalog);
	source_maps_init(&loader->source_maps, warn_of_map);
	source_maps_limit(&loader->source_maps, NAME_CACHE_BYTES);

	struct timeline_options timeline = loader_timeline_options(loader);

	loader->timeline = timeline_new(&timeline);
	loader->scan = (struct scan){ .catalog = &loader->catalog, .put = add_events };
	file_scan_init(&loader->files, &loader->scan, loader->scratch_dir, &ops);
	loader->of_spool.passes = may_be_selected;
	loader->of_export.passes = is_exported;
	progress_init(&loader->progress);
}

void loader_set_filter(struct loader *loader, struct event_filter *event_filter)
{
	loader->event_filter = event_filter;
	loader->scan.wants = passes_filter;
}

void loader_choose_trace(struct loader *loader, const char *text)
{
	if (!text)
		return;
	loader->trace = trace_choice_new(text);
	loader->scan.wants = passes_filter;
}

void loader_set_window(struct loader *loader, struct time_window *window, bool by_start)
{
	loader->window = window;
	loader->as_read = (struct window_filter){ .window = window };
	loader->as_exported = (struct window_filter){ .window = window, .by_start = by_start };
	loader->scan.wants = passes_filter;
}

int loader_check_scratch(struct loader *loader, int err, struct error *error)
{
	if (!err)
		return 0;
	progress_clear(&loader->progress);
	return error_set(error, err,
			 "cannot use scratch files in %s: %s; set TMPDIR to a directory with room",
			 loader->scratch_dir, strerror(-err));
}

int loader_read(struct loader *loader, struct saved_file *file, struct error *error)
{
	int err = scan_file(&loader->files, file, error);

	if (err)
		progress_clear(&loader->progress);
	return err;
}

int loader_read_listed(struct loader *loader, struct saved_file *file, struct error *error)
{
	if (!loader->has_chosen_files)
		return loader_read(loader, file, error);
	if (!map_get(&loader->chosen_files, hash_str(str_of(file->path), 0)))
		return 0;

	int err = loader_read(loader, file, error);

	if (err == -ENOENT)
		log_warning("%s has been removed meanwhile, and is left out", file->path);
	return err == -ENOENT ? 0 : err;
}

int loader_list_source_maps(struct loader *loader, struct error *error)
{
	const char *dir = loader->source_maps_dir;
	int err = dir ? copies_list(&loader->source_maps.copies, dir) : 0;

	loader->source_maps_dir = NULL;
	if (!err)
		return 0;
	progress_clear(&loader->progress);
	return error_set(error, err, "cannot read the source maps in %s: %s", dir,
			 err == -E2BIG ? "it holds over a million files" : strerror(-err));
}

int loader_close(struct loader *loader, struct error *error)
{
	int err = loader_list_source_maps(loader, error);
	int64_t first_ns, last_ns;

	if (err)
		return err;
	progress_show(&loader->progress, "sorting");
	err = timeline_close(loader->timeline);
	if (!err && loader->places_window &&
	    track_table_span(timeline_track_table(loader->timeline), &first_ns, &last_ns))
		time_window_place(loader->window, first_ns, last_ns);
	if (!err && loader->trace)
		err = trace_choice_search(loader->trace, loader->timeline);
	if (err || !loader->trace)
		return loader_check_scratch(loader, err, error);
	progress_clear(&loader->progress);
	err = trace_choice_decide(loader->trace, error);
	return err || loader->keeps_neighbours
		       ? err
		       : loader_check_scratch(
				 loader, trace_choice_find_samples(loader->trace, loader->timeline),
				 error);
}

/* An input that gives no events fails the command only if no other has any. `unread` gets the error
 * of the first such input. */
static int read_input(struct loader *loader, const char *path, bool is_listed, struct error *unread,
		      struct error *error)
{
	struct saved_file file = { .path = path, .fd = -1 };
	int err = (is_listed ? loader_read_listed : loader_read)(loader, &file, error);

	if (err || !file.is_empty)
		return err;
	progress_clear(&loader->progress);
	if (!*file.why_empty)
		log_warning("%s holds no events", file.name);
	else if (loader->file_total > 1)
		log_warning("%s gives no events: %s", file.name, file.why_empty);
	if (*file.why_empty && !*unread->text)
		error_set(unread, 0, "cannot read %s: %s", file.name, file.why_empty);
	return 0;
}

static int read_directory(struct loader *loader, const char *dir, struct error *unread,
			  struct error *error)
{
	struct finished_files files;
	int err = finished_files_list(dir, &files);

	if (err)
		error_set(error, err, "cannot read %s: %s", dir, strerror(-err));
	else if (!files.count)
		err = error_set(
			error, -ENOENT,
			"%s holds no files that the daemon wrote; name the files to read, or first merge them with 'traced convert %s/*.json -o all.pftrace'",
			dir, dir);
	loader->file_total += (loader->has_chosen_files ? 0 : files.count) - 1;
	for (size_t i = 0; i < files.count && !err; i++)
		err = read_input(loader, files.items[i].path, true, unread, error);
	finished_files_free(&files);
	return err;
}

int loader_load(struct loader *loader, char *const *paths, size_t count, struct error *error)
{
	struct error unread = { "" };
	struct stat status;
	int err = 0;

	loader->file_total = count + loader->chosen_files.count;
	for (size_t i = 0; i < count && !err; i++) {
		bool is_directory = stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode);

		err = is_directory ? read_directory(loader, paths[i], &unread, error)
				   : read_input(loader, paths[i], false, &unread, error);
	}
	if (!err && *unread.text && !loader->files.contents)
		err = error_set(error, -EBADMSG, "%s", unread.text);
	if (!err)
		return loader_close(loader, error);
	progress_clear(&loader->progress);
	return err;
}

int loader_check_formats(const struct loader *loader, const struct export_file *files, size_t count,
			 struct error *error)
{
	unsigned contents = loader->files.contents;
	struct buffer list = { 0 };

	for (size_t i = 0; i < count; i++)
		if (!contents || output_format_keeps(files[i].format, contents) & contents)
			return 0;
	content_list(&list, contents);
	error_set(error, 0,
		  "the input holds only %s, for which the format %s has no place; perfetto has",
		  list.data, files[0].format->name);
	buffer_free(&list);
	return -ENOTSUP;
}

int loader_export(struct loader *loader, struct filtering *filtering, struct export_route *route,
		  struct error *error)
{
	struct export_options export = { .catalog = &loader->catalog,
					 .source_counts = &loader->source_counts,
					 .memory_bytes = SORT_BYTES / 4,
					 .scratch_dir = loader->scratch_dir,
					 .event_filter =
						 loader->scan.wants ? &loader->of_export : NULL,
					 .mode = loader->is_private ? OUTPUT_FILE_MODE : 0666,
					 .write_empty = true };
	int err = filtering_apply(filtering, &export, route, error);

	if (!err) {
		progress_show(&loader->progress, "writing");
		err = loader_check_scratch(
			loader, export_timeline(loader->timeline, route, 1, &export), error);
	}
	progress_clear(&loader->progress);
	if (!err && loader->window && !loader->has_exported)
		log_warning("there are no events %s", time_window_format(loader->window).text);
	return err;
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
	source_maps_free(&loader->source_maps);
	file_scan_free(&loader->files);
	totals_free(&loader->totals);
	source_counts_free(&loader->source_counts);
	catalog_free(&loader->catalog);
	map_free(&loader->chosen_files);
	trace_choice_free(loader->trace);
}
