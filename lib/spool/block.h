/* lib/spool/block.h: the unit that the spool writes, and the one point where anything is committed.
 *
 *	header | new catalog entries | metadata | events
 *
 * Blocks that share a catalog are read in order from the first. Metadata is keys with values, such
 * as the offset that a source has reached. An offset is thus stored with the events it covers or
 * not at all. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

/* Each block has its own version, so one file may hold blocks of both. */
#define SPOOL_VERSION 3
#define SPOOL_OLDEST_VERSION 2
#define BLOCK_MAGIC "TRCD"
/* Far above any that is written; it keeps a garbled size from being allocated. */
#define BLOCK_MAX_BYTES (1024 * MiB)

struct block_header {
	char magic[4];
	uint32_t version;
	uint64_t checksum;  /* of the version, and of the rest of the block */
	int64_t arrival_ns; /* wall time of the first event */
	uint32_t entries_bytes, metadata_bytes, events_bytes;
	uint32_t sizes_check; /* tells a garbled size from a block that a crash cut short */
};

struct block {
	int64_t arrival_ns;
	struct str entries, metadata, events;
	uint32_t version; /* set by block_open() */
};

/* How much of a catalog earlier blocks have defined. Zero it for a first block. */
struct block_chain {
	uint32_t defined[TABLE_COUNT];
};

/* Appends to `head` all of a block that comes before its events. `block.entries` is ignored. */
void block_make_head(struct buffer *head, struct block_chain *chain, const struct catalog *catalog,
		     struct block block);

/* Returns the size of the whole block, -EBADMSG, or -EPROTONOSUPPORT for a later version. */
int64_t block_size(const struct block_header *header);
/* `bytes` is block_size() long. Returns 0 or -EBADMSG. The block is as it was written: one of an
 * earlier version needs block_upgrade() before its events are used. */
int block_open(struct str bytes, struct block *block);
/* Adds the block's entries to a catalog. Returns 0, or -EBADMSG unless the catalog has exactly
 * those of the blocks before it. */
int block_define(const struct block *block, struct catalog *catalog);

/* The metadata under this key says when the events arrived, as an array of `struct arrival`. Events
 * before its first offset arrived at the block's `arrival_ns`. */
#define BLOCK_ARRIVALS_KEY "arrival"

struct __attribute__((packed)) arrival {
	uint32_t offset; /* of the first event that came at this time */
	int64_t ns;
};

struct arrivals {
	struct str events, later;
	struct arrival next;
};

struct arrivals block_arrivals(const struct block *block);
/* Takes the next events that arrived within one millisecond. False if there are none. */
bool arrivals_take(struct arrivals *arrivals, struct str *events, int64_t *arrival_ns);

void metadata_append(struct buffer *metadata, struct str key, struct str value);
/* Removes the first entry from `metadata`. False if there is none. */
bool metadata_take(struct str *metadata, struct str *key, struct str *value);
/* The value of the first metadata entry with that key; empty if there is none. */
struct str metadata_find(struct str metadata, struct str wanted);
