/* lib/spool/block_upgrade.h: converts a block of spool version 2 to the present version.
 *
 * Segments, checkpoints and batches all hold their events in blocks, so no other code knows the old
 * event record. Catalog entries are the same in both versions, and so is all metadata except the
 * arrival times. */
#pragma once

#include "lib/spool/block.h"

/* Leaves a block of the present version alone. For an older one, it replaces the content of
 * `converted` with the new metadata and events, and points `block` at them; there is room for
 * ARG_MAX_HEAD_BYTES after the events. Returns 0, or -EBADMSG if the sizes of the events do not add
 * up. */
int block_upgrade(struct block *block, struct buffer *converted);
