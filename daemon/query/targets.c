#include "daemon/query/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"

/* For the signal handler. */
static char *hidden_paths[TARGETS_MAX];

static bool is_standard(const char *name)
{
	return !strcmp(name, "-");
}

static char *unknown_format(const char *name, const char *format, const char *option)
{
	struct buffer problem = { 0 };

	if (format)
		buffer_format(&problem, "unknown format \"%s\"; the formats are ", format);
	else if (is_standard(name))
		buffer_format(&problem, "-o - needs %s with one of ", option);
	else
		buffer_format(&problem,
			      "cannot tell the format of %s; give %s, or end its name with one of ",
			      name, option);
	output_format_list(&problem, !format && !is_standard(name));
	return problem.data;
}

static char *add(struct targets *targets, const char *name, const char *format)
{
	struct export_file file = { .format = format ? output_format_named(str_of(format))
						     : output_format_of_path(name),
				    .gzip = str_ends_with(str_of(name), ".gz"),
				    .fd = -1 };

	if (!file.format)
		return unknown_format(name, format,
				      targets->format_option ? targets->format_option : "--to");
	if (targets->count == TARGETS_MAX)
		return must_format("at most %d outputs can be written at once", TARGETS_MAX);
	for (size_t i = 0; i < targets->count; i++)
		if (is_same_path(targets->names[i], name))
			return must_format("%s is given twice as an output", name);
	targets->names[targets->count] = name;
	targets->files[targets->count++] = file;
	return NULL;
}

char *targets_read(struct targets *targets, const struct arguments *arguments, int option,
		   const char *format)
{
	char *problem = NULL;

	for (size_t i = 0; i < arguments->option_count && !problem; i++)
		if (arguments->options[i].index == option)
			problem = add(targets, arguments->options[i].value, format);
	if (!problem && !targets->count)
		return must_strdup("name a file to write with -o, such as -o trace.pftrace");
	return problem;
}

static bool stat_regular(const char *name, int standard_fd, struct stat *status)
{
	return (is_standard(name) ? fstat(standard_fd, status) : stat(name, status)) == 0 &&
	       S_ISREG(status->st_mode);
}

char *targets_check_inputs(const struct targets *targets, char *const *inputs, size_t count)
{
	struct stat target, input;

	for (size_t i = 0; i < targets->count; i++) {
		if (!stat_regular(targets->names[i], STDOUT_FILENO, &target))
			continue;
		for (size_t k = 0; k < count; k++)
			if (stat_regular(inputs[k], STDIN_FILENO, &input) &&
			    input.st_dev == target.st_dev && input.st_ino == target.st_ino)
				return must_format("%s is also an input, and is not overwritten",
						   targets->names[i]);
	}
	return NULL;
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

bool targets_prepare(struct targets *targets)
{
	static const int interruptions[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };

	for (size_t i = 0; i < targets->count; i++) {
		struct export_file *file = &targets->files[i];
		int err = prepare(file, targets->names[i]);

		if (err) {
			log_error("cannot write %s: %s", targets->names[i], strerror(-err));
			return false;
		}
		hidden_paths[i] = file->path ? atomic_file_hidden_path(file->path) : NULL;
	}
	for (size_t i = 0; i < COUNT_OF(interruptions); i++)
		if (signal(interruptions[i], on_interrupt) == SIG_IGN)
			signal(interruptions[i], SIG_IGN);
	return true;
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

bool targets_write(const struct targets *targets, struct loader *loader,
		   struct filtering *filtering, uint64_t *event_count)
{
	struct export_route route = { .files = targets->files, .file_count = targets->count };

	if (!loader_export(loader, filtering, &route))
		return false;
	if (route.error)
		log_error("cannot write %s: %s", targets->names[route.failed_file],
			  strerror(-route.error));
	if (route.written)
		log_left_out(&route, targets->count > 1 ? "these formats have" : "this format has");
	if (event_count)
		*event_count = route.kept;
	return route.written;
}

void targets_free(struct targets *targets)
{
	for (size_t i = 0; i < targets->count; i++) {
		free((char *)targets->files[i].path);
		if (targets->files[i].fd >= 0)
			close(targets->files[i].fd);
	}
}
