/* daemon/intake/marks.h: the latest mark of each source that has one. See lib/spool/block.h. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"

/* A zeroed one is empty. */
struct marks {
	struct mark {
		uint64_t key;
		struct buffer value; /* empty once removed */
		bool changed;        /* since it was last written */
	} * items;
	size_t count, capacity, changed_count;
	struct map index_of_key;
};

/* An empty value removes the mark. */
void marks_set(struct marks *marks, uint64_t key, struct str value);
/* Empty if there is none. Valid until the next change. */
struct str marks_get(const struct marks *marks, uint64_t key);
/* Applies those of a block. */
void marks_read(struct marks *marks, struct str encoded);
/* Appends the changed ones, or for a checkpoint all. */
void marks_write(struct marks *marks, struct buffer *encoded, bool all);
void marks_free(struct marks *marks);
