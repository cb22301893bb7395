/* Random Chrome trace events, and the containers that they come in. */
#pragma once

#include "lib/base/buffer.h"

struct container {
	const char *opening, *separator, *closing;
	bool pretty; /* each field of an event has a line of its own */
	const char *indent;
};

extern const struct container containers[];
extern const size_t container_count;

/* Appends a valid event of any phase, on one line and with no newline. */
void random_event(struct buffer *out, unsigned number);
/* Appends `count` of them, a line each. */
void random_lines(struct buffer *out, unsigned count);
/* Appends those lines' events in a container. */
void contain(struct buffer *out, const struct container *container, struct str lines);
