#include "daemon/sources/tail/log_finder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/hash.h"

#define WATCHED_EVENTS (IN_CREATE | IN_MOVE | IN_CLOSE_WRITE | IN_DELETE | IN_ONLYDIR)
/* Enough for the kernel's default queue, while a flood of events cannot hold the caller. */
#define MAX_EVENT_READS 64

struct watch {
	char *dir;       /* ends with a slash */
	size_t previous; /* 1 + the index of another path to the same directory, or 0 */
};

/* glob() gives its callbacks no context. */
static _Thread_local struct log_finder *searching;

void log_finder_init(struct log_finder *finder)
{
	finder->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

void log_finder_begin_search(struct log_finder *finder)
{
	while (finder->watch_count)
		free(finder->watches[--finder->watch_count].dir);
	map_free(&finder->watch_of_descriptor);
	map_free(&finder->failed_before);
	finder->failed_before = finder->failed_now;
	finder->failed_now = (struct map){ 0 };
}

void log_finder_close(struct log_finder *finder)
{
	log_finder_begin_search(finder);
	map_free(&finder->failed_before);
	free(finder->watches);
	buffer_free(&finder->renamed_from);
	if (finder->inotify_fd >= 0)
		close(finder->inotify_fd);
	*finder = (struct log_finder){ .inotify_fd = -1 };
}

/* What is missing is no error: it may be made later. */
static void note_failure(const char *path, size_t len)
{
	int error = errno;
	uint64_t key = hash_str((struct str){ path, len - (len > 1 && path[len - 1] == '/') }, 0);

	if (error == ENOENT || error == ENOTDIR || map_get(&searching->failed_now, key))
		return;
	map_set(&searching->failed_now, key, 1);
	if (!map_get(&searching->failed_before, key)) {
		char *failed = must_format("%.*s", (int)len, path);

		searching->on_error(searching, failed, -error);
		free(failed);
	}
	errno = error;
}

static void *open_directory(const char *path)
{
	DIR *listing = opendir(path);

	if (!listing)
		note_failure(path, strlen(path));
	return listing;
}

static struct dirent *read_directory(void *listing)
{
	return readdir(listing);
}

static void close_directory(void *listing)
{
	closedir(listing);
}

/* It is the directory that refuses, whichever name is asked for. */
static int get_link_status(const char *path, struct stat *status)
{
	int result = lstat(path, status);
	const char *slash = result < 0 ? memrchr(path, '/', strlen(path) - 1) : NULL;

	if (slash)
		note_failure(path, (size_t)(slash - path));
	return result;
}

/* On its own, glob() says nothing of a directory that it may not enter. */
static void expand(const char *pattern, int flags, glob_t *found)
{
	*found = (glob_t){ .gl_opendir = open_directory,
			   .gl_readdir = read_directory,
			   .gl_closedir = close_directory,
			   .gl_lstat = get_link_status,
			   .gl_stat = stat };
	if (glob(pattern, flags | GLOB_BRACE | GLOB_ALTDIRFUNC, NULL, found) != 0)
		found->gl_pathc = 0;
}

static void watch(struct log_finder *finder, const char *dir)
{
	int descriptor = inotify_add_watch(finder->inotify_fd, dir, WATCHED_EVENTS);

	if (descriptor < 0)
		return;

	size_t last = map_get(&finder->watch_of_descriptor, (uint64_t)descriptor);

	for (size_t i = last; i; i = finder->watches[i - 1].previous)
		if (!strcmp(finder->watches[i - 1].dir, dir))
			return;
	ARRAY_RESERVE(finder->watches, finder->watch_capacity, finder->watch_count + 1);
	finder->watches[finder->watch_count++] = (struct watch){ must_strdup(dir), last };
	map_set(&finder->watch_of_descriptor, (uint64_t)descriptor, finder->watch_count);
}

/* A copy is recognised by its path, so all patterns must spell one directory alike. The caller
 * frees the result. */
static char *normalize(const char *path)
{
	char *normal = must_strdup(path), *out = normal;

	for (const char *at = path; *at; at++)
		if (at == path || at[-1] != '/' || (*at != '/' && strncmp(at, "./", 2) != 0))
			*out++ = *at;
		else if (*at == '.')
			at++;
	*out = '\0';
	return normal;
}

char *log_pattern_directory(const char *pattern)
{
	char *dir = normalize(pattern);

	*basename(dir) = '\0';
	return dir;
}

void log_finder_search(struct log_finder *finder, const char *pattern, log_found_fn *found,
		       void *context)
{
	char *directories = log_pattern_directory(pattern), *normal = normalize(pattern);
	struct stat status;
	glob_t paths;

	searching = finder;
	expand(directories, GLOB_NOSORT, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		watch(finder, paths.gl_pathv[i]);
	globfree(&paths);
	free(directories);

	expand(normal, 0, &paths);
	free(normal);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		if (get_link_status(paths.gl_pathv[i], &status) == 0 && S_ISREG(status.st_mode))
			found(context, paths.gl_pathv[i], &status);
	globfree(&paths);
}

static void pass_on(struct log_finder *finder, const struct inotify_event *event, const char *path)
{
	if (event->mask & IN_MOVED_FROM) {
		finder->rename_cookie = event->cookie;
		finder->renamed_from.len = 0;
		buffer_append(&finder->renamed_from, path, strlen(path) + 1);
	} else if (event->mask & IN_MOVED_TO && event->cookie == finder->rename_cookie &&
		   finder->renamed_from.len) {
		finder->on_rename(finder, finder->renamed_from.data, path);
	} else {
		finder->on_event(finder,
				 event->mask & IN_CREATE   ? LOG_CREATED
				 : event->mask & IN_DELETE ? LOG_DELETED
							   : LOG_WRITTEN,
				 path);
	}
}

static void see_event(struct log_finder *finder, const struct inotify_event *event)
{
	if (!event->len || event->mask & IN_ISDIR)
		return;
	for (size_t i = map_get(&finder->watch_of_descriptor, (uint64_t)event->wd); i;
	     i = finder->watches[i - 1].previous) {
		char *path = must_format("%s%s", finder->watches[i - 1].dir, event->name);

		pass_on(finder, event, path);
		free(path);
	}
}

bool log_finder_read_events(struct log_finder *finder)
{
	char bytes[16 * KiB] __attribute__((aligned(__alignof__(struct inotify_event))));
	bool is_complete = true;
	ssize_t len;

	for (int reads = 0;
	     reads < MAX_EVENT_READS && (len = read(finder->inotify_fd, bytes, sizeof(bytes))) > 0;
	     reads++) {
		for (ssize_t at = 0; at < len;) {
			const struct inotify_event *event = (const void *)(bytes + at);

			is_complete &= !(event->mask & IN_Q_OVERFLOW);
			see_event(finder, event);
			at += (ssize_t)(sizeof(*event) + event->len);
		}
	}
	return is_complete;
}

static const char *next_unescaped(const char *at, const char *wanted)
{
	while (*at && !strchr(wanted, *at))
		at += *at == '\\' && at[1] ? 2 : 1;
	return at;
}

/* glob() cannot judge a path that is gone, and fnmatch() knows no braces. So each choice in the
 * innermost pair is tried. */
static bool matches_with_braces(const char *pattern, const char *path)
{
	const char *open = next_unescaped(pattern, "{"), *close = open;
	bool matches = false;

	while (*close == '{')
		close = next_unescaped((open = close) + 1, "{}");
	if (!*close)
		return !fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD);
	for (const char *choice = open + 1, *end; !matches && choice <= close; choice = end + 1) {
		end = next_unescaped(choice, ",}");

		char *chosen = must_format("%.*s%.*s%s", (int)(open - pattern), pattern,
					   (int)(end - choice), choice, close + 1);

		matches = matches_with_braces(chosen, path);
		free(chosen);
	}
	return matches;
}

bool log_pattern_matches(const char *pattern, const char *path)
{
	char *normal_pattern = normalize(pattern), *normal_path = normalize(path);
	bool matches = matches_with_braces(normal_pattern, normal_path);

	free(normal_pattern);
	free(normal_path);
	return matches;
}
