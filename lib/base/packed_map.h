/* lib/base/packed_map.h: a hash table of 8 bytes a slot, for many keys that share few values.
 *
 * The keys are hashes, of which only the highest 56 bits count. A slot has those, and the number of
 * its value in a list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PACKED_MAP_MAX_VALUES 255

/* Set `max_bytes` and zero the rest. While it grows, it takes an eighth more. */
struct packed_map {
	size_t max_bytes;
	uint64_t *slots;
	size_t capacity, count;
	uint64_t values[PACKED_MAP_MAX_VALUES + 1]; /* the first is 0 */
	unsigned value_count;
};

/* Returns 0 for a missing key. */
uint64_t packed_map_get(const struct packed_map *map, uint64_t key);
/* False if there is no room for the key or the value. The key is then missing. */
bool packed_map_set(struct packed_map *map, uint64_t key, uint64_t value);
void packed_map_free(struct packed_map *map);
