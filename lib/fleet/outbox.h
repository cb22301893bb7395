/* lib/fleet/outbox.h: writes a segment's events as batches, to wait on disk for the broker.
 *
 * It is a writer like any other. Its file is blocks, with a batch in place of the metadata
 * of each. */
#pragma once

#include "lib/fleet/batch.h"
#include "lib/write/format.h"

/* The `sink` of a file of outbox_format. */
struct outbox_sink {
	struct host host;
	uint64_t run, segment;
	uint64_t cut_count; /* a result: see batch_packer */
};

extern const struct output_format outbox_format;
