/* lib/fleet/batch.h: a batch of one host's events, as it goes through the broker.
 *
 *	header | a spool block, compressed as in compression.h
 *
 * The block has a catalog of its own, and the properties of every thread in it. Its other events
 * are numbered through their segment, so a collector knows a repeat however it was cut. Their times
 * and ids are differences from the event before, which is what makes them small. */
#pragma once

#include "lib/model/track_table.h"

/* Version 1 has no `nonce` or `is_live` in its header, and holds a block of spool version 2. It is
 * still read.
 */
#define BATCH_VERSION 2
#define BATCH_MAGIC "TRCP"
#define BATCH_MAX_BLOCK_BYTES (5 * MiB)
#define HOST_NAME_BYTES 64

struct host {
	uint8_t id[16];             /* random */
	char name[HOST_NAME_BYTES]; /* ends with a NUL */
};

struct batch_header {
	char magic[4];
	uint32_t version;
	struct host host;
	/* A random id of the daemon process that received the segment. Segment numbers are unique
	 * only within a run: a host that is restored from a disk snapshot uses them again. */
	uint64_t run;
	uint64_t segment;
	uint64_t first, count; /* event numbers in the segment, not counting properties */
	/* Random for each live step and pass. A host that resumes from a snapshot of its memory
	 * uses the same numbers for other events, and only this differs. It is 0 unless the process
	 * that received the events also sends them. */
	uint32_t nonce;
	uint32_t is_live;  /* a segment's live steps number their events apart from its pass */
	uint64_t checksum; /* of the above */
};

/* Sets `magic`, `version` and `checksum`. */
void batch_seal_header(struct batch_header *header);

struct batch_packer;

/* The packer's `next` is the header of `batch`. */
typedef void batch_fn(struct batch_packer *packer, struct str batch);

/* Set the first group and zero the rest. */
struct batch_packer {
	const struct track_table *track_table;
	struct batch_header next; /* set all from `host` to `is_live`, except `count` */
	size_t max_bytes;         /* of a batch */
	size_t usual_bytes;       /* only a single event makes a larger one */
	batch_fn *on_batch;
	void *context;

	uint64_t cut_count; /* events that were too large, and lost their args or were left out */
	struct buffer events, block, batch;
};

/* Makes as many batches as it takes. The events have no properties or flow points bound. */
void batch_pack(struct batch_packer *packer, struct str events);
void batch_packer_free(struct batch_packer *packer);

/* A zeroed one is ready, and can be used again. */
struct batch {
	struct batch_header header;
	struct catalog catalog;
	struct str properties, events;
	struct buffer block, converted;
};

/* Both return 0, -EPROTONOSUPPORT for a later version, or -EBADMSG. The second checks all of it, so
 * that nothing a broker delivers can mislead a later stage. */
int batch_read_header(struct str bytes, struct batch_header *header);
int batch_open(struct batch *batch, struct str bytes);
/* Cuts an open batch into smaller ones. It sets the packer's `track_table` and `next`. */
void batch_repack(const struct batch *batch, struct batch_packer *packer);
void batch_free(struct batch *batch);

struct host_id_text {
	char text[2 * sizeof((struct host){ 0 }.id) + 1];
} host_id_text(const struct host *host);
