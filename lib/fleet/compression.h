/* lib/fleet/compression.h: compresses the block of a batch.
 *
 *	its size, in 31 bits | whether it is zstd | the block, by LZ4 or zstd
 *
 * zstd would halve a large block again, but a collector would then be slower than a daemon that
 * parses the JSON. A small block is mostly its catalog, in which LZ4 finds little to repeat, so it
 * gets zstd with a dictionary of the names that OpenTelemetry uses. */
#pragma once

#include "lib/base/buffer.h"

/* Appends to `out`. False if that would take more than `max_bytes`. */
bool compression_pack(struct str block, size_t max_bytes, struct buffer *out);
/* 0 if `packed` is too short to say. */
size_t compression_unpacked_bytes(struct str packed);
/* `to` has room for that many. False if `packed` is damaged. */
bool compression_unpack(struct str packed, char *to);
