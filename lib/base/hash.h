/* lib/base/hash.h: xxHash, inlined, since most keys are a few bytes long. */
#pragma once

#include <stdint.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

/* 2^64 divided by the golden ratio. */
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* The same on every run and machine, so it may be stored. */
ALWAYS_INLINE uint64_t hash_str(struct str text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text.data, text.len, seed);
}

ALWAYS_INLINE uint64_t hash_pair(uint64_t a, uint64_t b)
{
	return XXH3_64bits_withSeed(&a, sizeof(a), b);
}

/* For a table in memory: one multiplication. `seed` should be something that senders
 * cannot know. */
ALWAYS_INLINE uint64_t hash_mix(uint64_t value, uint64_t seed)
{
	__extension__ unsigned __int128 product =
		(unsigned __int128)(value ^ seed) * HASH_MULTIPLIER;

	return (uint64_t)(product >> 64) ^ (uint64_t)product >> 16;
}

/* For a cache of 2^`bits` slots, where a collision costs only a miss. */
ALWAYS_INLINE unsigned hash_slot(uint64_t value, unsigned bits)
{
	return (unsigned)(value * HASH_MULTIPLIER >> (64 - bits));
}
