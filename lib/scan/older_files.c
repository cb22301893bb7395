#include "lib/scan/older_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* A file's time comes from the coarse clock. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

static void drop_all(struct older_files *older)
{
	while (older->count)
		if (older->items[--older->count].fd >= 0)
			close(older->items[older->count].fd);
}

static bool joins_cuts(const struct output_format *format)
{
	return format == joinable_format() || format->open == chrome_json_open ||
	       format->open == ndjson_open;
}

static int add(struct older_files *older, const struct finished_file *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (older->count >= OLDER_FILES_MAX_HELD) {
		close(fd);
		fd = -1;
	}
	older->items[older->count++] = (struct older_file){ file, fd };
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
	/* It may have been written before or after the clock was set. */
	return file->started_ns >= from_ns || stat(file->path, &status) < 0 ||
	       timespec_ns(status.st_mtim) + MAX(step_ns, 0) + FILE_TIME_LAG_NS >= from_ns;
}

static void find_later(struct older_files *older)
{
	const struct finished_files *files = &older->listing;
	size_t first = 0, end = 0;

	for (; end < files->count && files->items[end].segment < older->first_in_spool; end++)
		if (files->items[end].started_ns < older->to_ns)
			first = end + 1;
	if (first) {
		older->later = files->items + first;
		older->later_count = end - first;
	}
}

int older_files_find(struct older_files *older)
{
	struct finished_files *files = &older->listing;
	int64_t spool_since_ns = older->kept_since_ns;
	int read_err = finished_files_list(older->dir, files);

	older->items = must_alloc(files->count * sizeof(*older->items));
	for (size_t i = 0; i < files->count; i++)
		files->items[i].started_ns +=
			clock_steps_since(older->steps, files->items[i].segment);
	for (size_t i = 0; i < files->count; i++) {
		const struct finished_file *file = &files->items[i];
		int err = 0;

		if (file->segment >= older->first_in_spool)
			continue;
		if (is_in_window(files, i, clock_steps_since(older->steps, file->segment),
				 older->from_ns, older->to_ns)) {
			if (!joins_cuts(file->format))
				older->unjoinable = file->format;
			err = format_tells_time(file->format) ? add(older, file) : 0;
		}
		if (err == -ENOENT) {
			/* Retention has got this far, so what is kept starts later. */
			drop_all(older);
			older->kept_since_ns = spool_since_ns;
		} else if (err) {
			read_err = err;
		} else if (format_tells_time(file->format)) {
			older->kept_since_ns = MIN(older->kept_since_ns, file->started_ns);
		}
	}
	if (!read_err)
		find_later(older);
	return read_err;
}

bool older_files_end_in_json(const struct older_files *older)
{
	return older->count && older->items[older->count - 1].listed->format != joinable_format();
}

void older_files_free(struct older_files *older)
{
	drop_all(older);
	free(older->items);
	finished_files_free(&older->listing);
}
