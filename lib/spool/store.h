/* lib/spool/store.h: the files of a state directory.
 *
 *	000042.segment	the blocks of segment 42
 *	000042.carry	what the segments before it hand on: names, open begins, counters
 *	cursors		the next segment that each consumer needs
 */
#pragma once

#include "lib/base/map.h"
#include "lib/base/str.h"

#define STORE_SEGMENT "segment"
#define STORE_CARRY "carry"

/* To be freed. */
char *store_path(const char *dir, uint64_t number, const char *kind);

struct store_listing {
	uint64_t *numbers; /* ascending; to be freed */
	size_t count, capacity;
};

int store_list(const char *dir, const char *kind, struct store_listing *listing);
/* The highest-numbered carry that `segment` may start from, or 0. */
uint64_t store_carry_for(const char *dir, uint64_t segment);
/* Makes its content and name survive a power cut. One that is gone has become files, which are
 * synced. */
void store_sync_segment(const char *dir, uint64_t segment);
uint64_t store_segment_bytes(const char *dir, uint64_t segment);
/* Removes the segments before `first_needed`, and the carries that only they start from.
 * Returns the segments' size. */
uint64_t store_remove_before(const char *dir, uint64_t first_needed);
/* Keeps a damaged file for a person to look at, under its name and ".damaged". */
void store_set_aside(const char *path);

/* Cursors map store_consumer_key() to a segment's number. */
uint64_t store_consumer_key(const char *name);
/* A missing or garbled file gives none: consumers then repeat what is left, which is harmless. */
void store_load_cursors(const char *dir, struct map *cursors);
int store_save_cursors(const char *dir, const struct map *cursors);
