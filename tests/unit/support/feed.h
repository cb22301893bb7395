/* One stream, read as a file would be, with all that comes of it kept. */
#pragma once

#include "lib/read/stream.h"

struct feed {
	struct catalog catalog;
	struct event_buffer event_buffer; /* never drained */
	struct read_context context;
	struct stream stream;
	struct counts counts;
	struct buffer reports; /* a line each: ":line:column cause" */
	int error;
	struct buffer text;
};

/* `context` may be changed before the first bytes. */
struct feed *feed_new(void);
/* Gives the bytes in chunks as large as a stream takes. */
void feed_bytes(struct feed *feed, struct str bytes);
void feed_finish(struct feed *feed, struct str last_bytes);
/* A finished feed of `input`. */
struct feed *feed_of(struct str input);
void feed_free(struct feed *feed);

/* Each result is valid until the next call. Loss markers are left out of the first two. */
struct str feed_names(struct feed *feed); /* each followed by a space */
struct str feed_events(struct feed *feed);
/* The events, the losses added up, the counts and the reports. */
struct str feed_outcome(struct feed *feed);
