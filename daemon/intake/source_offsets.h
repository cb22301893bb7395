/* daemon/intake/source_offsets.h: the latest source offset of each source that has one. See
 * lib/spool/block.h. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"

/* A zeroed one is empty. */
struct source_offsets {
	struct source_offset {
		uint64_t key;
		struct buffer value; /* empty once removed */
		bool changed;        /* since it was last written */
	} * items;
	size_t count, capacity, changed_count;
	struct map index_of_key;
};

/* An empty value removes the source offset. */
void source_offsets_set(struct source_offsets *source_offsets, uint64_t key, struct str value);
/* Empty if there is none. Valid until the next change. */
struct str source_offsets_get(const struct source_offsets *source_offsets, uint64_t key);
/* Applies those of a block. */
void source_offsets_read(struct source_offsets *source_offsets, struct str encoded);
/* Appends the changed ones, or for a checkpoint all. */
void source_offsets_write(struct source_offsets *source_offsets, struct buffer *encoded, bool all);
void source_offsets_free(struct source_offsets *source_offsets);
