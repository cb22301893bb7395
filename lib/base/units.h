/* lib/base/units.h: durations and sizes as people write and read them. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "lib/base/str.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

static inline int64_t timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* "250ms", "1.5 s", "1h30m", "7 days". A number without a unit is refused, 0 aside. */
bool parse_duration(struct str text, int64_t *ns);
/* "64MiB", "64 MB", "1.5g". KB, MB and GB count in thousands; K, M and G in 1024s. */
bool parse_size(struct str text, int64_t *bytes);

/* A field is 0 unless the text is valid in its unit. "5M" is only a size, and "5m" is both. */
struct size_or_duration {
	int64_t bytes, ns;
} parse_size_or_duration(struct str text);

/* Returned by value, so that it can be used inside a printf call. */
struct quantity_text {
	char text[32];
};

struct quantity_text format_duration(int64_t ns);
struct quantity_text format_size(uint64_t bytes);
/* "1,234,567" */
struct quantity_text format_count(uint64_t count);

/* The ending of a noun that follows `count`. */
static inline const char *plural_s(uint64_t count)
{
	return count == 1 ? "" : "s";
}
