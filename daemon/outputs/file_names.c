#include "daemon/outputs/file_names.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "daemon/clock.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

char *output_file_path(const struct output_config *output, const struct output_format *format,
		       int64_t started_ns, uint64_t segment)
{
	time_t seconds = started_ns / NS_PER_SECOND;
	struct tm utc;
	char time[32];

	strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &utc));
	return must_format("%s/%s-%06" PRIu64 "%s%s", output->dir, time, segment, format->suffix,
			   output->compress ? ".gz" : "");
}

bool output_is_ours(const char *path)
{
	return !fnmatch(OUTPUT_FILE_PATTERN, basename(path), 0);
}

static void note_number(void *context, const char *name)
{
	uint64_t *last = context, number = strtoull(strchr(name, '-') + 1, NULL, 10);

	if (number < UINT32_MAX)
		*last = MAX(*last, number);
}

uint64_t output_last_number(const char *dir)
{
	uint64_t last = 0;

	file_list(dir, OUTPUT_FILE_PATTERN, note_number, &last);
	return last;
}
