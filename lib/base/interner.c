#include "lib/base/interner.h"

#include "lib/base/alloc.h"

#define FIRST_SLOT_COUNT 256

void interner_free(struct interner *interner)
{
	free(interner->slots);
	free(interner->key_starts);
	buffer_free(&interner->keys);
	*interner = (struct interner){ .key_bytes = interner->key_bytes };
}

size_t interner_memory_bytes(const struct interner *interner)
{
	return interner->keys.len + interner->key_starts_capacity * sizeof(size_t) +
	       interner->slot_mask * sizeof(*interner->slots);
}

static void place(struct interner *interner, uint32_t id)
{
	struct str key = interner->key_bytes ? (struct str){ interner_struct(interner, id),
							     interner->key_bytes }
					     : interner_text(interner, id);
	uint32_t hash = interner_hash(interner, key), i = hash;

	while (interner->slots[i & interner->slot_mask])
		i++;
	interner->slots[i & interner->slot_mask] = (hash & ~interner->slot_mask) | id;
}

uint32_t interner_add(struct interner *interner, struct str key)
{
	uint32_t id = interner->count++, first_unplaced = id;

	buffer_room(&interner->keys, key.len + INTERNER_PADDING_BYTES);
	buffer_append_str(&interner->keys, key);
	if (!interner->key_bytes) {
		ARRAY_RESERVE(interner->key_starts, interner->key_starts_capacity, id + 2);
		interner->key_starts[id + 1] = interner->keys.len;
	}
	if (id >= interner->slot_mask / 2) {
		interner->slot_mask = MAX(interner->slot_mask * 2 + 1, FIRST_SLOT_COUNT - 1);
		free(interner->slots);
		interner->slots =
			must_alloc((interner->slot_mask + 1ul) * sizeof(*interner->slots));
		first_unplaced = 0;
	}
	while (first_unplaced <= id)
		place(interner, first_unplaced++);
	return id;
}

uint32_t interner_find_text(const struct interner *interner, struct str key)
{
	return interner_probe(interner, key, false);
}

uint32_t intern_text(struct interner *interner, struct str key)
{
	uint32_t id = interner_find_text(interner, key);

	return id != INTERNER_MISSING ? id : interner_add(interner, key);
}
