#include "lib/sourcemap/script_job.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/sourcemap/map_reader.h"
#include "lib/sourcemap/script.h"
#include "lib/sourcemap/url.h"
#include "lib/sourcemap/user_file.h"

#define MAX_PROJECT_DEPTH 8
/* A source that is newer than its map by more has been edited since the build. */
#define MAX_COPYING_NS (10 * NS_PER_SECOND)

struct running {
	struct map_reader reader;
	struct script_job *job;
	char *map_path;
	int64_t map_written_ns;
};

struct opened {
	struct file_range range; /* its `fd` may be a negative errno */
	struct stat status;
	int64_t changed_ns;
};

static struct opened open_file(const struct script_job *job, const char *path)
{
	struct opened file = { .range.fd = -ENOENT };

	if (*path == '/')
		file.range.fd = user_file_open(path, job->access, &file.status);
	if (file.range.fd < 0)
		return file;
	file.range.end = (uint64_t)file.status.st_size;
	/* Installers preserve a file's modification time, so its creation time counts too. */
	file.changed_ns = MAX(timespec_ns(file.status.st_mtim), file_birth_ns(file.range.fd));
	return file;
}

static void close_file(const struct opened *file)
{
	if (file->range.fd >= 0)
		close(file->range.fd);
}

/* The project's root is not in the map, but is usually above it. Returns NULL if none has the file.
 */
static char *find_in_project(const struct running *running, const char *relative)
{
	struct str dir = str_of(running->map_path);

	for (int i = 0; i < MAX_PROJECT_DEPTH && dir.len > 1; i++) {
		dir.len--;
		dir.len -= str_last_part(dir).len;

		char *path = url_resolve(dir, str_of(relative));
		struct opened file = open_file(running->job, path);

		close_file(&file);
		if (file.range.fd >= 0)
			return path;
		free(path);
	}
	return NULL;
}

static void open_source(const struct running *running, const char *path, struct file_range *text)
{
	struct opened file = open_file(running->job, path);

	if (running->job->copy ||
	    timespec_ns(file.status.st_mtim) <= running->map_written_ns + MAX_COPYING_NS)
		*text = file.range;
	else
		close_file(&file);
}

/* The sources of a copy are shown where they were on the profile's machine. */
static char *find_source(struct map_reader *reader, struct str source, struct file_range *text)
{
	struct running *running = CONTAINER_OF(reader, struct running, reader);
	char *relative = url_project_path(source);
	char *path = relative ? find_in_project(running, relative)
			      : url_resolve(str_of(running->map_path), source);

	if (path && text)
		open_source(running, path, text);
	if (path && !running->job->copy) {
		free(relative);
		return path;
	}
	free(path);
	return relative ? relative : url_resolve(str_of(running->job->url), source);
}

static void refuse(struct script_job *job, const char *problem)
{
	job->outcome = SCRIPT_MAP_REFUSED;
	job->problem = problem;
}

static void read_map(struct running *running, const struct opened *map)
{
	struct script_job *job = running->job;
	int fd = map->range.fd;

	running->reader.map = map->range;
	running->map_written_ns = timespec_ns(map->status.st_mtim);
	if (fd == -ENOENT || fd == -ENOTDIR)
		job->outcome = SCRIPT_MAP_ABSENT;
	else if (fd < 0)
		refuse(job, fd == -EINVAL   ? "it is not a regular file"
			    : fd == -EFBIG  ? "it is larger than 512 MiB"
			    : fd == -EACCES ? "traced or the sender has no permission to read it"
					    : "it cannot be opened");
	else if (MAX(map->changed_ns, job->changed_ns) > job->access.since_ns)
		refuse(job, "it or the script is newer than the process that was profiled");
	else if ((job->problem = map_reader_run(&running->reader, job->lookups)))
		job->outcome = SCRIPT_MAP_REFUSED;
	else
		job->outcome = SCRIPT_DONE;
}

/* Takes `path`. */
static void read_map_at(struct running *running, char *path)
{
	struct opened map = open_file(running->job, path);

	running->map_path = path;
	read_map(running, &map);
	close_file(&map);
	free(path);
}

static void follow_comments(struct running *running, const struct opened *script, char *path)
{
	struct script_job *job = running->job;
	struct script_comments comments = { 0 };

	running->reader.script = script->range;
	job->outcome = SCRIPT_NAMES_NO_MAP;
	script_read_comments(script->range, &comments);
	running->reader.debug_id = buffer_str(&comments.debug_id);
	if (comments.inline_map.end && !comments.inline_map.is_base64) {
		refuse(job, "its data URL is not in base64");
	} else if (comments.inline_map.end) {
		running->map_path = path;
		read_map(running, &(struct opened){ comments.inline_map, script->status, 0 });
	} else if (comments.url.len) {
		read_map_at(running, url_resolve(str_of(path), buffer_str(&comments.url)));
	}
	/* A build for browsers often leaves the comment out, or names a server in it. */
	if (job->copy && job->outcome < SCRIPT_MAP_REFUSED)
		read_map_at(running, must_format("%s.map", path));
	script_comments_free(&comments);
}

static uint64_t version_of(const struct script_job *job, const struct stat *status)
{
	const uint64_t parts[] = { status->st_ino, (uint64_t)status->st_size,
				   (uint64_t)timespec_ns(status->st_mtim), status->st_dev,
				   (uint64_t)script_user_number(job->access) };

	return hash_str(STR_OF_VALUE(parts), hash_str(str_of(job->url), 0)) | 1;
}

void script_job_run(struct script_job *job)
{
	struct running running = { { .script.fd = -1,
				     .script_name = str_last_part(str_of(job->url)),
				     .is_proven = job->is_proven,
				     .find_source = find_source },
				   .job = job };
	char *path = job->copy ? job->copy : job->url;

	if (job->copy && str_ends_with(str_of(path), ".map")) {
		read_map_at(&running, must_strdup(path));
		return;
	}

	struct opened script = open_file(job, path);

	job->changed_ns = script.changed_ns;
	if (script.range.fd < 0)
		return;
	if (!job->lookups.count)
		job->version = version_of(job, &script.status);
	else if (job->copy || job->version == version_of(job, &script.status))
		follow_comments(&running, &script, path);
	close_file(&script);
}

void script_job_free(struct script_job *job)
{
	lookups_clear(job->lookups);
	EACH_LOOKUP(lookup, job->lookups)
	free(lookup->name);
	free(job->lookups.items);
	free(job->url);
	free(job->copy);
	free(job);
}
