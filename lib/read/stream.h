/* lib/read/stream.h: takes one stream's bytes in chunks cut anywhere, finds its format and reads
 * it. */
#pragma once

#include "lib/json/scanner.h"
#include "lib/read/reader.h"

#define STREAM_CHUNK_BYTES (256 * KiB)

/* Read into `data`. The room around it lets a cut event be joined without copying the chunk. */
struct chunk {
	char before[16 * KiB];
	char data[STREAM_CHUNK_BYTES];
	char after[1 + JSON_PADDING_BYTES];
};

/* Zero it, fill in `origin` and open that; set `reader` only if the format is known. */
struct stream {
	struct origin origin;
	const struct reader *reader;
	void *state;
	struct buffer unfinished; /* owns no memory between events */
};

/* Returns 0, or -EPROTO once the stream has been reported as no trace at all. */
int stream_feed(struct stream *stream, struct chunk *chunk, size_t len);
/* The input is over: reads or rejects what is left. Returns as stream_feed() does. */
int stream_finish(struct stream *stream);
/* Less than this may be a bracket or a key, whose loss would cost more than one event. */
#define STREAM_ABANDON_MIN_BYTES 256

/* Rejects the unfinished event, if it is that long, to get its memory back. The stream goes on. */
void stream_abandon_event(struct stream *stream);
/* Starts `reader` from what it has saved. */
void stream_restore(struct stream *stream, const struct reader *reader, struct str saved);
void stream_close(struct stream *stream);
