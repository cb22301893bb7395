/* lib/write/chrome/events.h: the text of Chrome trace events, in a document or one to a line. */
#pragma once

#include "lib/base/out_stream.h"
#include "lib/json/quote.h"
#include "lib/model/track_table.h"

struct chrome_events {
	struct out_stream *out_stream;
	const struct track_table *track_table;
	bool is_document, has_events;
	uint32_t thread; /* whose ids are in `ids` */
	struct buffer ids;
	uint32_t named_process; /* the last that was named as the sender */
	uint64_t file_id;       /* within what a double holds exactly */
};

/* Ends the event before, and writes the next up to and with its time. Its members follow, each
 * after a comma. */
struct buffer *chrome_begin_event(struct chrome_events *events, uint32_t thread, struct str name,
				  int64_t ts_ns);
void chrome_end_file(struct chrome_events *events);
