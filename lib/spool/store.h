/* lib/spool/store.h: the files of a state directory.
 *
 *	000042.segment	the blocks of segment 42
 *	000042.carry	the checkpoint from earlier segments: names, open begins, counters
 *	000042.spans	fingerprints of its spans, by which later segments know repeats
 *	000042.index	where each trace is in it; made when it is first searched
 *	000042.kept	its traces, and which of them each output's keep_trace has kept
 *	000042.KEY.requests	its spans as OTLP requests, until the back end has them
 *	000042.batches	its events as batches, until the broker has them
 *	000042.outbox	the same from state version 2, until a start has converted it
 *	NUMBER.announce	ids of kept traces, until the broker has them
 *	NUMBER.announced	ids that the fleet has announced, for as long as the look-back
 *	000042.faults	a byte for each time that finishing it crashed
 *	000000.frames	the original names of frames, from source maps; there is only this one
 *	HASH.code	the code map of a log whose earlier lines are punched out
 *	HASH.incidents	a trigger's matches and unwritten incidents
 *	host		the host id used for forwarding
 *	previous	a link to the state directory in use when a reload moved the first output
 *	cursors		the next segment that each consumer needs
 */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/base/str.h"

#define STORE_SEGMENT "segment"
#define STORE_CHECKPOINT "carry"
#define STORE_KEPT "kept"
#define STORE_SPANS "spans"
#define STORE_INDEX "index"
#define STORE_REQUESTS "requests"
#define STORE_BATCHES "batches"
#define STORE_OUTBOX "outbox"
#define STORE_ANNOUNCED "announced"
#define STORE_TO_ANNOUNCE "announce"
#define STORE_FRAMES "frames"

#define STORE_MAX_RECENT_FILES 32
#define STORE_MAX_RECENT_BYTES (32 * MiB)

/* The key of the metadata entry that holds a random id of the process that received the segment.
 * The segment's batches have that id, whichever process finishes it. */
#define STORE_RUN_KEY UINT64_C(1)

/* The caller frees the result. */
char *store_path(const char *dir, uint64_t number, const char *kind);

/* Returns a descriptor for reading, or a negative errno. */
int store_open(const char *dir, uint64_t number, const char *kind);
/* When the segment's first event arrived; 0 if it has none. */
int64_t store_started_ns(const char *dir, uint64_t segment);

struct store_listing {
	uint64_t *numbers; /* ascending; to be freed */
	size_t count, capacity;
};

int store_list(const char *dir, const char *kind, struct store_listing *listing);
/* For files that outlast their segments. Lists those from `first` up to but not including `end`,
 * and the latest before `first`: STORE_MAX_RECENT_FILES, or until they reach
 * STORE_MAX_RECENT_BYTES. Returns whether it reached either limit, so that there may have been
 * older ones. */
bool store_list_recent(const char *dir, const char *kind, uint64_t first, uint64_t end,
		       struct store_listing *listing);
/* The highest-numbered checkpoint that `segment` may start from, or 0. */
uint64_t store_checkpoint_for(const char *dir, uint64_t segment);
/* Zeroed if there is no such file. */
struct stat store_status(const char *dir, uint64_t number, const char *kind);
/* The size of the files from `first` up to but not including `end`. */
uint64_t store_bytes(const char *dir, const char *kind, uint64_t first, uint64_t end);
/* Counts back from `end` and returns the first segment of the longest series that fits both
 * limits. */
uint64_t store_first_within(const char *dir, uint64_t end, uint64_t max_bytes, uint64_t max_count);
/* When the segment was opened, which is when the previous one was closed; 0 if unreadable. */
int64_t store_opened_ns(const char *dir, uint64_t segment);
/* Removes the segments before `first_kept`, and the other files that only they need. */
void store_remove_before(const char *dir, uint64_t first_kept);

/* Replaces a small file with one block of metadata. The block gives it a version and a checksum. */
int store_save_metadata(const char *path, struct str metadata);

/* Appends the file's metadata; a missing file has none. False if it was damaged and set aside. */
bool store_load_metadata(const char *path, struct buffer *metadata);

/* Cursors map store_consumer_key() to a segment's number. */
uint64_t store_consumer_key(const char *name);
/* A missing or damaged file gives no cursors, so consumers repeat the remaining segments, which is
 * harmless. False if the file was damaged and set aside. */
bool store_load_cursors(const char *dir, struct map *cursors);
int store_save_cursors(const char *dir, const struct map *cursors);
