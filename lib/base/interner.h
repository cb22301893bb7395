/* lib/base/interner.h: gives each distinct key the next number, from 0.
 *
 * Keys are byte strings: of any length, or all structs of one size with no
 * padding. A zeroed interner is empty and takes keys of any length. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/bytes.h"
#include "lib/base/hash.h"

#define INTERNER_MISSING UINT32_MAX
#define INTERNER_PADDING_BYTES 32

struct interner {
	size_t key_bytes; /* 0 when lengths vary */
	uint32_t count;
	uint32_t slot_mask;
	uint32_t *slots;    /* 0 if unused, else an id in the mask's bits and its hash above */
	struct buffer keys; /* INTERNER_PADDING_BYTES after them can be read */
	size_t *key_starts; /* count + 1 offsets, when lengths vary */
	size_t key_starts_capacity;
};

/* Leaves it empty and usable. */
void interner_free(struct interner *interner);
size_t interner_memory_bytes(const struct interner *interner);
/* Adds a key that is not there yet, and that does not point into the interner. */
uint32_t interner_add(struct interner *interner, struct str key);

/* Valid until the next key is added. */
ALWAYS_INLINE struct str interner_text(const struct interner *interner, uint32_t id)
{
	size_t start = interner->key_starts[id];

	return (struct str){ interner->keys.data + start, interner->key_starts[id + 1] - start };
}

ALWAYS_INLINE const void *interner_struct(const struct interner *interner, uint32_t id)
{
	return interner->keys.data + id * interner->key_bytes;
}

ALWAYS_INLINE uint32_t interner_hash(const struct interner *interner, struct str key)
{
	/* The table's own address is a seed that senders cannot know. */
	uint64_t seed = (uintptr_t)interner;

	if (key.len == 8 || key.len == 16)
		return (uint32_t)hash_mix(load_u64(key.data),
					  key.len == 8 ? seed
						       : hash_mix(load_u64(key.data + 8), seed)) |
		       1u << 31;
	return (uint32_t)hash_str(key, seed) | 1u << 31;
}

/* Most keys are too short to be worth a call to memcmp. */
ALWAYS_INLINE bool interner_same_bytes(const char *a, const char *b, size_t len)
{
	if (len > 16 || len < 4)
		return memcmp(a, b, len) == 0;
	if (len < 8)
		return load_u32(a) == load_u32(b) && load_u32(a + len - 4) == load_u32(b + len - 4);
	return load_u64(a) == load_u64(b) && load_u64(a + len - 8) == load_u64(b + len - 8);
}

ALWAYS_INLINE uint32_t interner_probe(const struct interner *interner, struct str key, bool fixed)
{
	if (unlikely(!interner->count))
		return INTERNER_MISSING;

	uint32_t hash = interner_hash(interner, key);

	for (uint32_t i = hash;; i++) {
		uint32_t slot = interner->slots[i & interner->slot_mask],
			 id = slot & interner->slot_mask;

		if (likely((slot ^ hash) <= interner->slot_mask)) {
			struct str known =
				fixed ? (struct str){ interner->keys.data + id * key.len, key.len }
				      : interner_text(interner, id);

			if (likely(known.len == key.len &&
				   interner_same_bytes(known.data, key.data, key.len)))
				return id;
		} else if (!slot) {
			return INTERNER_MISSING;
		}
	}
}

uint32_t interner_find_text(const struct interner *interner, struct str key);
uint32_t intern_text(struct interner *interner, struct str key);

ALWAYS_INLINE uint32_t interner_find_struct(const struct interner *interner, const void *key,
					    size_t bytes)
{
	return interner_probe(interner, (struct str){ key, bytes }, true);
}

ALWAYS_INLINE uint32_t intern_struct(struct interner *interner, const void *key, size_t bytes)
{
	uint32_t id = interner_find_struct(interner, key, bytes);

	return likely(id != INTERNER_MISSING) ? id
					      : interner_add(interner, (struct str){ key, bytes });
}
