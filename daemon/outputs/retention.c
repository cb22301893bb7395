#include "daemon/outputs/retention.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"

struct listing {
	const char *dir;
	struct held_file {
		uint64_t segment, bytes;
		int64_t started_ns, written_ns;
		char name[56];
	} * files;
	size_t count, capacity;
};

static void see_file(void *context, const char *name)
{
	struct listing *listing = context;
	struct held_file file = { 0 };
	char *path = must_format("%s/%s", listing->dir, name);
	struct stat status;

	if (strlen(name) < sizeof(file.name) &&
	    output_parse_name(name, &file.started_ns, &file.segment) && lstat(path, &status) == 0 &&
	    S_ISREG(status.st_mode)) {
		memcpy(file.name, name, strlen(name));
		file.bytes = (uint64_t)status.st_size;
		file.written_ns = timespec_ns(status.st_mtim);
		ARRAY_RESERVE(listing->files, listing->capacity, listing->count + 1);
		listing->files[listing->count++] = file;
	}
	free(path);
}

/* By number, since clocks step back. */
static int oldest_first(const void *left, const void *right)
{
	const struct held_file *a = left, *b = right;

	if (a->segment != b->segment)
		return a->segment > b->segment ? 1 : -1;
	return ASCENDING(a->started_ns, b->started_ns);
}

static uint64_t limit_of(const struct output_config *output)
{
	uint64_t limit = (uint64_t)output->keep.bytes;
	struct statvfs disk;

	if (output->keep.share_of_disk > 0 && statvfs(output->dir, &disk) == 0) {
		uint64_t share = (uint64_t)(output->keep.share_of_disk * (double)disk.f_blocks *
					    (double)disk.f_frsize);

		limit = limit ? MIN(limit, share) : share;
	}
	return limit;
}

static bool remove_file(const char *dir, const char *name)
{
	char *path = must_format("%s/%s", dir, name);
	bool removed = unlink(path) == 0;

	free(path);
	return removed;
}

struct holdings retention_apply(const struct output_config *output, int64_t now_ns)
{
	struct listing listing = { .dir = output->dir };
	struct holdings held = { .limit_bytes = limit_of(output), .measured_ns = now_ns };
	bool deleting = false;

	file_list(output->dir, OUTPUT_FILE_PATTERN, see_file, &listing);
	if (listing.count)
		qsort(listing.files, listing.count, sizeof(*listing.files), oldest_first);
	for (size_t i = 0; i < listing.count; i++)
		held.bytes += listing.files[i].bytes;
	for (size_t i = 0; i < listing.count; i++) {
		const struct held_file *file = &listing.files[i];

		if (!i || oldest_first(file, file - 1))
			deleting = (output->keep.age_ns &&
				    now_ns - file->written_ns > output->keep.age_ns) ||
				   (held.limit_bytes && held.bytes > held.limit_bytes &&
				    oldest_first(file, &listing.files[listing.count - 1]));
		if (deleting && remove_file(output->dir, file->name)) {
			held.bytes -= file->bytes;
			held.deleted_files++;
		} else if (!held.files++) {
			held.oldest_ns = file->started_ns;
		}
	}
	free(listing.files);
	return held;
}
