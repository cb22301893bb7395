/* lib/read/perf/header.h: the first line of a sample in the text of perf script.
 *
 *	comm [pid/]tid [cpu] misc time: period event: payload, or address symbol (library)
 *
 * `perf script -F` can leave out any of these. One of the id and the time is required here. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

struct perf_header {
	struct str comm;
	int64_t pid, tid, cpu; /* each may be ID_ABSENT. A lone id is the tid */
	bool has_time, has_period;
	int64_t ts_ns, period;
	struct str event; /* without its last colon; may be empty */
	struct str frame; /* from the address on; empty if there is none */
	struct str rest;  /* all that follows the event */
};

/* False if the line is no header. */
bool perf_header_parse(struct str line, struct perf_header *header);

ALWAYS_INLINE bool perf_is_blank(char c)
{
	return c == ' ' || c == '\t';
}

ALWAYS_INLINE struct str perf_skip_blanks(struct str text)
{
	while (text.len && perf_is_blank(*text.data))
		text = str_after(text, 1);
	return text;
}

ALWAYS_INLINE struct str perf_trim_end(struct str text)
{
	while (text.len && (perf_is_blank(str_end(text)[-1]) || str_end(text)[-1] == '\r'))
		text.len--;
	return text;
}
