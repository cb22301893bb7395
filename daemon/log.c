#include "daemon/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/clock.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"

#define LIMIT_WINDOW_NS (10 * NS_PER_SECOND)
#define LIMIT_PER_WINDOW 10
#define MAX_LINE_BYTES 2048

static void write_line(const char *prefix, const char *format, va_list arguments)
{
	char text[MAX_LINE_BYTES];
	struct buffer line = { 0 };

	vsnprintf(text, sizeof(text), format, arguments);
	buffer_format(&line, "traced: %s", prefix);
	utf8_append_printable(&line, str_of(text));
	buffer_append_str(&line, STR("\n"));
	file_write(STDERR_FILENO, line.data, line.len);
	buffer_free(&line);
}

#define WRITE_LINE(prefix, format)                     \
	do {                                           \
		va_list arguments;                     \
                                                       \
		va_start(arguments, format);           \
		write_line(prefix, format, arguments); \
		va_end(arguments);                     \
	} while (0)

void log_info(const char *format, ...)
{
	WRITE_LINE("", format);
}

void log_warning(const char *format, ...)
{
	WRITE_LINE("", format);
}

void log_error(const char *format, ...)
{
	WRITE_LINE("error: ", format);
}

void log_problem(char *problem)
{
	char *rest = problem;

	if (rest)
		log_error("%s", strsep(&rest, "\n"));
	while (rest)
		log_warning("%s", strsep(&rest, "\n"));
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
	WRITE_LINE("", format);
}
