#include "lib/base/packed_map.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"

#define VALUE_MASK UINT64_C(0xff)
#define GROWTH 8
#define MIN_CAPACITY 64

/* Never 0, which marks an unused slot. */
static uint64_t stored_key(uint64_t key)
{
	return MAX(key & ~VALUE_MASK, VALUE_MASK + 1);
}

/* The key's slot, or the unused one where it would go. */
static uint64_t *slot_of(const struct packed_map *map, uint64_t stored)
{
	/* The table's own address is a seed that senders cannot know. */
	size_t i =
		(uint32_t)hash_mix(stored, (uintptr_t)map->slots) * (uint64_t)map->capacity >> 32;

	while (map->slots[i] && (map->slots[i] & ~VALUE_MASK) != stored)
		i = i + 1 == map->capacity ? 0 : i + 1;
	return &map->slots[i];
}

uint64_t packed_map_get(const struct packed_map *map, uint64_t key)
{
	return map->count ? map->values[*slot_of(map, stored_key(key)) & VALUE_MASK] : 0;
}

/* Returns whether there is room for another key. */
static bool make_room(struct packed_map *map)
{
	size_t most = MIN(MAX(map->max_bytes / sizeof(*map->slots), MIN_CAPACITY), UINT32_MAX),
	       capacity = most;

	if (map->capacity == most)
		return map->count < most - most / 5;
	if (map->count < map->capacity / 2)
		return true;
	while (capacity / GROWTH > MAX(map->capacity, MIN_CAPACITY))
		capacity /= GROWTH;

	uint64_t *old = map->slots;
	size_t old_capacity = map->capacity;

	map->slots = must_alloc(capacity * sizeof(*old));
	map->capacity = capacity;
	for (size_t i = 0; i < old_capacity; i++)
		if (old[i])
			*slot_of(map, old[i] & ~VALUE_MASK) = old[i];
	free(old);
	return true;
}

/* 0 if the list is full. */
static unsigned number_of(struct packed_map *map, uint64_t value)
{
	for (unsigned number = 1; number <= map->value_count; number++)
		if (map->values[number] == value)
			return number;
	if (map->value_count == PACKED_MAP_MAX_VALUES)
		return 0;
	map->values[++map->value_count] = value;
	return map->value_count;
}

bool packed_map_set(struct packed_map *map, uint64_t key, uint64_t value)
{
	bool has_room = make_room(map);
	uint64_t *slot = slot_of(map, stored_key(key));

	if (!*slot && !has_room)
		return false;
	map->count += !*slot;
	*slot = stored_key(key) | number_of(map, value);
	return *slot & VALUE_MASK;
}

void packed_map_free(struct packed_map *map)
{
	free(map->slots);
	map->slots = NULL;
	map->capacity = map->count = map->value_count = 0;
}
