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
	       interner->slot_mask * sizeof(struct interner_slot);
}

static void place(struct interner *interner, struct interner_slot slot)
{
	uint32_t i = slot.hash;

	while (interner->slots[i & interner->slot_mask].hash)
		i++;
	interner->slots[i & interner->slot_mask] = slot;
}

static void grow_slots(struct interner *interner)
{
	struct interner_slot *old = interner->slots;
	uint32_t old_count = old ? interner->slot_mask + 1 : 0;
	uint32_t count = old ? old_count * 2 : FIRST_SLOT_COUNT;

	interner->slots = must_alloc(count * sizeof(*old));
	interner->slot_mask = count - 1;
	for (uint32_t i = 0; i < old_count; i++)
		if (old[i].hash)
			place(interner, old[i]);
	free(old);
}

uint32_t interner_add(struct interner *interner, struct str key)
{
	uint32_t id = interner->count++;

	if (id >= interner->slot_mask / 8 * 5)
		grow_slots(interner);
	place(interner, (struct interner_slot){ interner_hash(interner, key), id });
	buffer_append_str(&interner->keys, key);
	if (!interner->key_bytes) {
		ARRAY_RESERVE(interner->key_starts, interner->key_starts_capacity, id + 2);
		interner->key_starts[id + 1] = interner->keys.len;
	}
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
