/* daemon/base/log.h: messages on standard error, a line each, with control characters spelled out.
 * Under systemd they carry the journal's priorities. Any thread may log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "lib/base/compiler.h"
#include "lib/base/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* Logs its first line as an error, and the others as they are. */
void log_error_of(const struct error *error);

/* For messages that input can cause at any rate. Zero it, and use it on one thread. */
struct log_limit {
	int64_t window_start_ns;
	unsigned in_window;
	uint64_t held_back;
};

/* A warning, unless too many have come lately; the next one then says how many were left out. */
void log_limited(struct log_limit *limit, const char *format, ...) PRINTF_LIKE(2);

#define LOG_REMEMBERED 10

struct logged {
	time_t time; /* 0 if there have not been that many */
	char text[400];
};

/* An `age` of 0 gives the latest warning or error, 1 the one before it, and so on. */
struct logged log_recent(unsigned age);
