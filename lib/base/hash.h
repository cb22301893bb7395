/* lib/base/hash.h: xxHash, inlined, since most keys are a few bytes long. */
#pragma once

#include <stdint.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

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
		(unsigned __int128)(value ^ seed) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)(product >> 64) ^ (uint64_t)product >> 16;
}
