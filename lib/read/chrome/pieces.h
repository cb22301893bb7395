/* lib/read/chrome/pieces.h: joins the slices that rotation cut, in the daemon's own files.
 *
 * The first piece that is read becomes the slice's begin, and its last piece the end. */
#pragma once

#include "lib/read/origin.h"

/* Set `origin` and zero the rest. */
struct pieces {
	struct origin *origin;
	uint64_t file_id;        /* 0 unless the stream is a file that the daemon wrote */
	struct buffer late_ends; /* events, each followed by its size */
};

/* `event` is a slice, begin or end, and the last in the event buffer. If it is a piece, it is
 * replaced. */
void pieces_join(struct pieces *pieces, const struct event *event);
/* Call at the end of each file. */
void pieces_flush(struct pieces *pieces);
