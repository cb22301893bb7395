/* tests/fuzz/support/pipeline.h: takes bytes through a reader, redaction and rules to the writers,
 * and requires that every event is accounted for. */
#pragma once

#include "daemon/config/config.h"
#include "lib/read/reader.h"
#include "tests/fuzz/support/fuzz.h"

enum mode {
	MODE_LIVE = 1 << 0,     /* as from a socket, and not a saved file */
	MODE_ROTATING = 1 << 1, /* in several segments, and the reader restarts */
	MODE_CRAMPED = 1 << 2,  /* limits so low that a short input passes them */
	MODE_GUESSED = 1 << 3,  /* the content decides the format */
	MODE_STALLING = 1 << 4, /* unfinished events are abandoned */
	MODE_COUNT = 1 << 5,
};

struct pipeline_options {
	const struct reader *reader;
	const struct config *config; /* gives the redaction and the common rules */
	const struct output_config *outputs;
	size_t output_count;
	unsigned mode;
	size_t chunk_bytes; /* 0 for as many as fit */
};

void pipeline_run(const struct pipeline_options *options, struct str text);
