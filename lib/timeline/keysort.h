/* lib/timeline/keysort.h: sorts fixed keys in memory, in close to linear time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/compiler.h"

#define SORT_KEY_WORDS 4

/* Compared word by word, as unsigned numbers. */
struct sort_key {
	uint64_t words[SORT_KEY_WORDS];
};

/* `scratch` has room for `count` keys. */
void keysort(struct sort_key *keys, struct sort_key *scratch, size_t count);

ALWAYS_INLINE bool sort_key_before(const struct sort_key *a, const struct sort_key *b)
{
	if (a->words[0] != b->words[0])
		return a->words[0] < b->words[0];
	if (a->words[1] != b->words[1])
		return a->words[1] < b->words[1];
	if (a->words[2] != b->words[2])
		return a->words[2] < b->words[2];
	return a->words[3] < b->words[3];
}

/* A signed number as a word that sorts the same way. */
ALWAYS_INLINE uint64_t sort_word(int64_t value)
{
	return (uint64_t)value ^ UINT64_C(1) << 63;
}
