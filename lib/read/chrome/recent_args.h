/* lib/read/chrome/recent_args.h: the args of recent events, as JSON and as stored.
 *
 * Most args say where an event comes from, and are the same to the byte each time. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/hash.h"
#include "lib/base/padded.h"

#define RECENT_ARGS_BITS 6
#define RECENT_ARGS_MAX_BYTES 96

struct recent_args {
	uint64_t filled; /* a bit for each slot; only this needs to be zeroed */
	struct recent_args_slot {
		struct str json; /* in the text being scanned */
		size_t stored_bytes;
		char stored[RECENT_ARGS_MAX_BYTES];
	} slots[1 << RECENT_ARGS_BITS];
};

/* By how they start, since where they end is not known yet. 32 bytes can be read. */
ALWAYS_INLINE unsigned recent_args_slot_of(const char *json)
{
	uint64_t mixed = load_u64(json) + 2 * load_u64(json + 8) + 4 * load_u64(json + 16) +
			 8 * load_u64(json + 24);

	return hash_slot(mixed, RECENT_ARGS_BITS);
}

/* If `text` starts with recent args, appends those to `out` and returns their end, else NULL. */
ALWAYS_INLINE const char *recent_args_take(const struct recent_args *recent, struct str text,
					   struct buffer *out)
{
	unsigned i = recent_args_slot_of(text.data);
	const struct recent_args_slot *slot = &recent->slots[i];

	if (!(recent->filled >> i & 1) || slot->json.len > text.len ||
	    !padded_bytes_equal(text.data, slot->json.data, slot->json.len))
		return NULL;
	memcpy(buffer_room(out, sizeof(slot->stored)), slot->stored, sizeof(slot->stored));
	out->len += slot->stored_bytes;
	return text.data + slot->json.len;
}

/* Notes the args at the end of `out`, from `start` on. */
ALWAYS_INLINE void recent_args_note(struct recent_args *recent, struct str json, struct buffer *out,
				    size_t start)
{
	unsigned i = recent_args_slot_of(json.data);
	struct recent_args_slot *slot = &recent->slots[i];

	if (out->len - start > sizeof(slot->stored))
		return;
	recent->filled |= UINT64_C(1) << i;
	slot->json = json;
	slot->stored_bytes = out->len - start;
	buffer_room(out, sizeof(slot->stored));
	memcpy(slot->stored, out->data + start, sizeof(slot->stored));
}
