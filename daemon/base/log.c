#include "daemon/base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"

#define LIMIT_WINDOW_NS (10 * NS_PER_SECOND)
#define LIMIT_PER_WINDOW 10
#define MAX_LINE_BYTES 2048

static struct logged recent[LOG_REMEMBERED];
static unsigned recent_count;

const struct logged *log_recent(unsigned age)
{
	return &recent[(recent_count + LOG_REMEMBERED - 1 - age) % LOG_REMEMBERED];
}

/* The variable is inherited, so it counts only if it names our standard error. */
static bool is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return !strcmp(stream, ours);
}

static void write_line(int priority, const char *format, va_list arguments)
{
	char text[MAX_LINE_BYTES];
	struct buffer line = { 0 };

	vsnprintf(text, sizeof(text), format, arguments);
	if (priority <= LOG_WARNING) {
		struct logged *logged = &recent[recent_count];

		recent_count = (recent_count + 1) % LOG_REMEMBERED;
		logged->time = time(NULL);
		snprintf(logged->text, sizeof(logged->text), "%.*s", (int)sizeof(logged->text) - 1,
			 text);
	}
	if (is_journal())
		buffer_format(&line, "<%d>", priority);
	else
		buffer_format(&line, "traced: %s", priority == LOG_ERR ? "error: " : "");
	utf8_append_printable(&line, str_of(text));
	buffer_append_str(&line, STR("\n"));
	file_write(STDERR_FILENO, line.data, line.len);
	buffer_free(&line);
}

#define WRITE_LINE(priority, format)                     \
	do {                                             \
		va_list arguments;                       \
                                                         \
		va_start(arguments, format);             \
		write_line(priority, format, arguments); \
		va_end(arguments);                       \
	} while (0)

void log_info(const char *format, ...)
{
	WRITE_LINE(LOG_INFO, format);
}

void log_warning(const char *format, ...)
{
	WRITE_LINE(LOG_WARNING, format);
}

void log_error(const char *format, ...)
{
	WRITE_LINE(LOG_ERR, format);
}

void log_problem(char *problem)
{
	char *rest = problem;

	if (rest)
		log_error("%s", strsep(&rest, "\n"));
	while (rest)
		log_info("%s", strsep(&rest, "\n"));
	free(problem);
}

void log_limited(struct log_limit *limit, const char *format, ...)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);

	if (!limit->in_window || now_ns - limit->window_start_ns > LIMIT_WINDOW_NS) {
		if (limit->held_back)
			log_warning("%" PRIu64 " more messages of that kind were left out",
				    limit->held_back);
		*limit = (struct log_limit){ .window_start_ns = now_ns };
	}
	if (limit->in_window == LIMIT_PER_WINDOW) {
		limit->held_back++;
		return;
	}
	limit->in_window++;
	WRITE_LINE(LOG_WARNING, format);
}
