#include "daemon/query/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/atomic_file.h"

/* For the signal handler. */
static char *hidden_paths[TARGETS_MAX];

static bool is_standard(const char *name)
{
	return !strcmp(name, "-");
}

int targets_add(struct targets *targets, const char *name, const struct output_format *format,
		struct error *error)
{
	if (targets->count == TARGETS_MAX)
		return error_set(error, -E2BIG, "at most %d outputs can be written at once",
				 TARGETS_MAX);
	for (size_t i = 0; i < targets->count; i++)
		if (is_same_path(targets->names[i], name))
			return error_set(error, -EEXIST, "%s is given twice as an output", name);
	targets->names[targets->count] = name;
	targets->files[targets->count++] = (struct export_file){
		.format = format, .gzip = str_ends_with(str_of(name), ".gz"), .fd = -1
	};
	return 0;
}

static bool stat_regular(const char *name, int standard_fd, struct stat *status)
{
	return (is_standard(name) ? fstat(standard_fd, status) : stat(name, status)) == 0 &&
	       S_ISREG(status->st_mode);
}

int targets_check_inputs(const struct targets *targets, char *const *inputs, size_t count,
			 struct error *error)
{
	struct stat target, input;

	for (size_t i = 0; i < targets->count; i++) {
		if (!stat_regular(targets->names[i], STDOUT_FILENO, &target))
			continue;
		for (size_t k = 0; k < count; k++)
			if (stat_regular(inputs[k], STDIN_FILENO, &input) &&
			    input.st_dev == target.st_dev && input.st_ino == target.st_ino)
				return error_set(error, -EEXIST,
						 "%s is also an input, and is not overwritten",
						 targets->names[i]);
	}
	return 0;
}

static void on_interrupt(int number)
{
	for (size_t i = 0; i < TARGETS_MAX; i++)
		if (hidden_paths[i])
			unlink(hidden_paths[i]);
	signal(number, SIG_DFL);
	raise(number);
}

/* A device or a pipe is written in place; a link's target is replaced, not the link. */
static int prepare(struct export_file *file, const char *name)
{
	struct stat status;
	struct atomic_file probe;

	if (is_standard(name) || (stat(name, &status) == 0 && !S_ISREG(status.st_mode))) {
		file->fd = is_standard(name) ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
					     : open(name, O_WRONLY | O_CLOEXEC);
		return file->fd < 0 ? -errno : 0;
	}

	char *real = realpath(name, NULL);

	file->path = real ? real : must_strdup(name);

	int err = atomic_file_open(&probe, file->path, 0600);

	atomic_file_discard(&probe);
	return err;
}

static int cannot_write(const char *name, int err, struct error *error)
{
	return error_set(error, err, "cannot write %s: %s", name, strerror(-err));
}

int targets_prepare(struct targets *targets, struct error *error)
{
	static const int interruptions[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };

	for (size_t i = 0; i < targets->count; i++) {
		struct export_file *file = &targets->files[i];
		int err = prepare(file, targets->names[i]);

		if (err)
			return cannot_write(targets->names[i], err, error);
		hidden_paths[i] = file->path ? atomic_file_hidden_path(file->path) : NULL;
	}
	for (size_t i = 0; i < COUNT_OF(interruptions); i++)
		if (signal(interruptions[i], on_interrupt) == SIG_IGN)
			signal(interruptions[i], SIG_IGN);
	return 0;
}

void log_left_out(const struct export_route *route, const char *who_has)
{
	unsigned left_out = route->contents;
	struct buffer list = { 0 };

	for (size_t i = 0; i < route->file_count; i++)
		left_out &= ~output_format_keeps(route->files[i].format, route->contents);
	content_list(&list, left_out);
	if (left_out)
		log_info("left out, as %s no place for them: %s", who_has, list.data);
	buffer_free(&list);
}

int targets_write(const struct targets *targets, struct loader *loader, struct filtering *filtering,
		  uint64_t *event_count, struct error *error)
{
	struct export_route route = { .files = targets->files, .file_count = targets->count };
	int err = loader_export(loader, filtering, &route, error);

	if (err)
		return err;
	if (route.error)
		return cannot_write(targets->names[route.failed_file], route.error, error);
	log_left_out(&route, targets->count > 1 ? "these formats have" : "this format has");
	if (event_count)
		*event_count = route.kept;
	return 0;
}

void targets_free(struct targets *targets)
{
	for (size_t i = 0; i < targets->count; i++) {
		free((char *)targets->files[i].path);
		if (targets->files[i].fd >= 0)
			close(targets->files[i].fd);
	}
}
