#include "daemon/query/older_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/query/later_files.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* A file's time comes from the coarse clock. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

static void drop_all(struct older_files *older)
{
	for (size_t i = 0; i < older->count; i++) {
		if (older->open_slices_fd && i == older->count - 1)
			close(older->open_slices_fd);
		else if (i < OLDER_FILES_MAX_HELD)
			close(older->held_fds[i]);
		free(older->paths[i]);
	}
	older->count = 0;
	older->ends_in_pieces = false;
}

static bool joins_cuts(const struct output_format *format)
{
	return format == joinable_format() || format->open == chrome_json_open ||
	       format->open == ndjson_open;
}

static char *path_of_fd(int fd)
{
	return must_format("/proc/self/fd/%d", fd);
}

/* Returns 0 or a negative errno. */
static int add(struct older_files *older, const struct finished_file *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC);
	size_t index = older->count;

	if (fd < 0)
		return -errno;
	if (!index)
		older->first_started_ns = file->started_ns;
	if (index < OLDER_FILES_MAX_HELD) {
		older->held_fds[index] = fd;
		older->paths[index] = path_of_fd(fd);
	} else {
		close(fd);
		older->paths[index] = must_strdup(file->path);
	}
	older->ends_in_pieces = file->format != joinable_format();
	older->count++;
	return 0;
}

/* A file's events arrived after the time in its name, and before it or the next was written. */
static bool is_in_window(const struct finished_files *files, size_t index, int64_t step_ns,
			 int64_t from_ns, int64_t to_ns)
{
	const struct finished_file *file = &files->items[index];
	struct stat status;

	if (file->started_ns >= to_ns ||
	    (index + 1 < files->count && file[1].started_ns + NS_PER_SECOND <= from_ns))
		return false;
	/* It may have been written before or after a step. */
	return file->started_ns >= from_ns || stat(file->path, &status) < 0 ||
	       timespec_ns(status.st_mtim) + MAX(step_ns, 0) + FILE_TIME_LAG_NS >= from_ns;
}

/* Returns 0 or a negative errno. What is still open where the spool starts is in its checkpoint. */
static int add_open_slices(struct older_files *older, const struct finished_files *files,
			   uint64_t first_in_spool, int64_t to_ns)
{
	size_t first = 0, end = 0;

	for (; end < files->count && files->items[end].segment < first_in_spool; end++)
		if (files->items[end].started_ns < to_ns)
			first = end + 1;
	if (!first || first == end || older->ends_in_pieces)
		return 0;

	int fd = later_files_save_open_slices(files->items + first, end - first, to_ns);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	older->open_slices_fd = fd;
	older->paths[older->count++] = path_of_fd(fd);
	return 0;
}

void older_files_find(struct older_files *older, const struct recent_past *past, int64_t from_ns,
		      int64_t to_ns)
{
	const struct clock_steps *steps = &past->window.steps;
	const struct output_format *lesser = NULL;
	struct finished_files files = { 0 };
	bool spool_has_all = past->window.kept_since_ns < from_ns;
	int read_err = *past->files_dir && !spool_has_all
			       ? finished_files_list(past->files_dir, &files)
			       : 0;

	*older = (struct older_files){ .paths = must_alloc((files.count + 1) * sizeof(char *)),
				       .first_started_ns = from_ns,
				       .kept_since_ns = past->window.kept_since_ns };
	for (size_t i = 0; i < files.count; i++)
		files.items[i].started_ns += clock_steps_since(steps, files.items[i].segment);
	for (size_t i = 0; i < files.count; i++) {
		const struct finished_file *file = &files.items[i];
		int err = 0;

		if (file->segment >= past->window.first_segment)
			continue;
		if (is_in_window(&files, i, clock_steps_since(steps, file->segment), from_ns,
				 to_ns)) {
			lesser = joins_cuts(file->format) ? lesser : file->format;
			err = format_tells_time(file->format) ? add(older, file) : 0;
		}
		if (err == -ENOENT) {
			/* Retention has got this far, so what is kept starts later. */
			drop_all(older);
			older->kept_since_ns = past->window.kept_since_ns;
		} else if (err) {
			read_err = err;
		} else if (format_tells_time(file->format)) {
			older->kept_since_ns = MIN(older->kept_since_ns, file->started_ns);
		}
	}
	if (!read_err)
		read_err = add_open_slices(older, &files, past->window.first_segment, to_ns);
	finished_files_free(&files);
	if (read_err)
		log_warning("older events are left out: cannot read the files in %s: %s",
			    past->files_dir, strerror(-read_err));
	if (lesser)
		log_warning(
			"older events are in %s files, %s; add perfetto to the output's formats",
			lesser->name,
			format_tells_time(lesser) ? "whose cut slices cannot be joined"
						  : "which lack the time of day and are left out");
}

void older_files_free(struct older_files *older)
{
	drop_all(older);
	free(older->paths);
}
