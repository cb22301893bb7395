/* tests/fuzz/support/sink.h: takes what a reader has made through the rules to both writers. */
#pragma once

#include "daemon/config/config.h"

#define SINK_NOW_NS INT64_C(1700000000000000000)

/* Set the first group and zero the rest. */
struct sink {
	const struct rules *rules;
	const struct output_config *outputs;
	size_t output_count;
	struct counts *counts; /* gets the fate of each event */

	char *state_dir;
	uint64_t segment_count;
};

const char *scratch_dir(void);

/* As `convert` does. */
void sink_convert(struct sink *sink, struct event_buffer *event_buffer);
/* As the daemon does: through the spool, with the checkpoint of earlier segments. It empties the
 * batch and resets its catalog. */
void sink_rotate(struct sink *sink, struct event_buffer *event_buffer);
void sink_free(struct sink *sink);
