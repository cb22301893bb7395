/* lib/sourcemap/name_cache.h: what has been learnt from source maps, by a hash of the question.
 *
 * It saves reading a map again, and is all that remains of a map that a deploy has replaced. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"

struct cached {
	uint64_t link;
	uint32_t number;
	struct str text; /* at most UINT16_MAX bytes; valid until the cache changes */
};

/* Set `max_bytes` and zero the rest. When it is full, what was used longest ago is dropped. */
struct name_cache {
	size_t max_bytes;
	struct buffer records; /* all of its content, for name_cache_restore() */
	struct map offsets;
	uint32_t clock;
	bool has_changed; /* for the owner to clear */
};

bool name_cache_get(struct name_cache *cache, uint64_t key, struct cached *value);
/* `value.text` does not point into the cache. */
void name_cache_set(struct name_cache *cache, uint64_t key, struct cached value);
void name_cache_restore(struct name_cache *cache, struct str records);
void name_cache_free(struct name_cache *cache);
