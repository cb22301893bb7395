/* daemon/log.h: messages on standard error, a line each. Control characters in them are spelled
 * out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/compiler.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* Logs an error that may have several lines, and frees it. NULL is none. */
void log_problem(char *problem);

/* For messages that input can cause at any rate. Zero it. */
struct log_limit {
	int64_t window_start_ns;
	unsigned in_window;
	uint64_t held_back;
};

/* A warning, unless too many have come lately; the next one then says how many were left out. */
void log_limited(struct log_limit *limit, const char *format, ...) PRINTF_LIKE(2);
