/* lib/pipeline/segment_index.h: finds where some traces are in a closed segment.
 *
 * It uses the segment's index file, and builds that first if it is missing, damaged or stale. */
#pragma once

#include "lib/spool/extents.h"

struct segment_lookup {
	/* Set these and zero the rest. */
	const char *state_dir;
	uint64_t segment;
	const uint64_t *keys; /* ascending */
	size_t key_count;

	/* Only a timeline of the whole segment can tell all events of one of the traces. */
	bool needs_sorting;
	/* Otherwise they are in the chosen extents, each with its ids. */
	struct extents extents;
	uint64_t end;           /* of the last extent */
	struct catalog catalog; /* the segment's, if any extent is chosen */
	struct block_file file; /* the segment */
};

/* Returns 0, -ENOENT if the segment is gone, or another negative errno from reading it. It is no
 * failure if the index cannot be written. Free `lookup` in any case. */
int segment_index_look_up(struct segment_lookup *lookup);
void segment_lookup_free(struct segment_lookup *lookup);

struct segment_outline {
	uint64_t whole_bytes;  /* as far as its blocks are whole */
	bool has_stored_spans; /* some are stored with their span context */
};

/* Builds the index now, for a caller that needs the segment's catalog and so must read it all.
 * `catalog` is empty. Returns as segment_index_look_up() does. */
int segment_index_build(const char *state_dir, uint64_t segment, struct catalog *catalog,
			struct segment_outline *outline);
