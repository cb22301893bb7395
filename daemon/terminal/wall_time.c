#include "daemon/terminal/wall_time.h"

#include <stdio.h>

#include "lib/base/decimal.h"

/* Moves past what the format matches, if it does. */
static bool take(const char **text, const char *format, struct tm *fields)
{
	struct tm read = *fields;
	const char *rest = strptime(*text, format, &read);

	if (rest) {
		*text = rest;
		*fields = read;
	}
	return rest;
}

static int64_t seconds_of(struct tm fields, bool has_zone)
{
	long offset = fields.tm_gmtoff;

	fields.tm_isdst = -1;
	return has_zone ? timegm(&fields) - offset : mktime(&fields);
}

/* strptime() takes 31 days in any month. */
static bool is_real_day(struct tm fields)
{
	struct tm day = { .tm_year = fields.tm_year,
			  .tm_mon = fields.tm_mon,
			  .tm_mday = fields.tm_mday };

	timegm(&day);
	return day.tm_mday == fields.tm_mday;
}

bool wall_time_parse(const char *text, int64_t latest_ns, int64_t *ns)
{
	time_t tomorrow = (latest_ns + NS_PER_DAY) / NS_PER_SECOND;
	int64_t fraction_ns = 0;
	struct tm fields;

	localtime_r(&tomorrow, &fields);
	fields.tm_sec = 0;

	bool has_date = take(&text, "%Y-%m-%dT", &fields) || take(&text, "%Y-%m-%d ", &fields);

	if (!take(&text, "%H:%M", &fields))
		return false;
	if (take(&text, ":%S", &fields) && *text == '.')
		for (int64_t place = NS_PER_SECOND / 10; is_digit(*++text); place /= 10)
			fraction_ns += place * (*text - '0');

	bool has_zone = take(&text, " %z", &fields);

	if (*text || fields.tm_year < 70 || fields.tm_year > 200 || !is_real_day(fields))
		return false;
	do {
		*ns = seconds_of(fields, has_zone) * NS_PER_SECOND + fraction_ns;
		fields.tm_mday--;
	} while (!has_date && *ns > latest_ns);
	return true;
}

struct quantity_text wall_time_format(int64_t ns)
{
	struct quantity_text out;
	time_t seconds = ns / NS_PER_SECOND;
	struct tm local;
	size_t len = strftime(out.text, sizeof(out.text), "%F %T", localtime_r(&seconds, &local));

	snprintf(out.text + len, sizeof(out.text) - len, ".%03d",
		 (int)(ns % NS_PER_SECOND / NS_PER_MS));
	return out;
}
