#include "daemon/base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log_queue.h"
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"

#define LIMIT_WINDOW_NS (10 * NS_PER_SECOND)
#define LIMIT_PER_WINDOW 10
#define MAX_LINE_BYTES 2048

static struct logged recent[LOG_REMEMBERED];
static unsigned recent_count;
static pthread_mutex_t recent_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_journal;

struct logged log_recent(unsigned age)
{
	pthread_mutex_lock(&recent_mutex);

	struct logged logged = recent[(recent_count + LOG_REMEMBERED - 1 - age) % LOG_REMEMBERED];

	pthread_mutex_unlock(&recent_mutex);
	return logged;
}

static void remember(const char *text)
{
	struct logged logged = { .time = time(NULL) };

	snprintf(logged.text, sizeof(logged.text), "%.*s", (int)sizeof(logged.text) - 1, text);
	pthread_mutex_lock(&recent_mutex);
	recent[recent_count] = logged;
	recent_count = (recent_count + 1) % LOG_REMEMBERED;
	pthread_mutex_unlock(&recent_mutex);
}

/* The variable is inherited, so it counts only if it names our standard error. */
static void detect_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	is_journal = !strcmp(stream, ours);
}

static void write_line(int priority, const char *format, va_list arguments)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char text[MAX_LINE_BYTES];
	struct buffer line = { 0 };

	vsnprintf(text, sizeof(text), format, arguments);
	if (priority <= LOG_WARNING)
		remember(text);
	pthread_once(&once, detect_journal);
	if (is_journal)
		buffer_format(&line, "<%d>", priority);
	else
		buffer_format(&line, "traced: %s", priority == LOG_ERR ? "error: " : "");
	utf8_append_printable(&line, str_of(text));
	buffer_append_str(&line, STR("\n"));
	log_queue_write(buffer_str(&line));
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

void log_error_of(const struct error *error)
{
	struct error copy = *error;
	char *rest = copy.text;

	log_error("%s", strsep(&rest, "\n"));
	while (rest)
		log_info("%s", strsep(&rest, "\n"));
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
