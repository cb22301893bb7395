/* lib/write/chrome/events.h: formats Chrome trace events, in a document or one per line. */
#pragma once

#include "lib/base/out_stream.h"
#include "lib/json/quote.h"
#include "lib/model/track_table.h"

struct chrome_events {
	struct out_stream *out_stream;
	const struct track_table *track_table;
	bool is_document, has_events;
	uint32_t thread; /* the thread whose ids are in `ids` */
	struct buffer ids;
	uint32_t named_process; /* the last process named as the sender */
	uint64_t file_id;       /* small enough to be exact in a double */
};

/* Closes the previous event, and writes the next up to and including its time. The caller appends
 * further members, each after a comma. */
struct buffer *chrome_begin_event(struct chrome_events *events, uint32_t thread, struct str name,
				  int64_t ts_ns);
void chrome_end_file(struct chrome_events *events);
