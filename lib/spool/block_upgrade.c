#include "lib/spool/block_upgrade.h"

#include <errno.h>

#include "lib/model/args.h"

/* An event of version 2 has no typed fields. Its header has four unused bytes before `ts_ns`. */
#define UNUSED_AT 28
#define UNUSED_BYTES 4
#define OLD_HEADER_BYTES 48

_Static_assert(offsetof(struct event, ts_ns) == UNUSED_AT &&
		       sizeof(struct event) == OLD_HEADER_BYTES - UNUSED_BYTES,
	       "the conversion must follow the event header");

static int append_events(struct buffer *out, struct str old)
{
	while (old.len) {
		const struct event *event = (const struct event *)old.data;

		if (old.len < OLD_HEADER_BYTES || event->size < OLD_HEADER_BYTES ||
		    event->size > old.len || event->flags & EVENT_HAS_FIELDS)
			return -EBADMSG;
		((struct event *)buffer_append(out, event, UNUSED_AT))->size -= UNUSED_BYTES;
		buffer_append_str(out, str_between(old.data + UNUSED_AT + UNUSED_BYTES,
						   old.data + event->size));
		old = str_after(old, event->size);
	}
	return 0;
}

/* An arrival holds the offset of an event, which falls with each event before it that shrinks. */
static void move_arrivals(struct str metadata, struct str old_events)
{
	struct str arrivals = metadata_find(metadata, STR(BLOCK_ARRIVALS_KEY));
	struct arrival *arrival = (struct arrival *)arrivals.data;
	size_t old_offset = 0, removed_bytes = 0;

	for (size_t left = arrivals.len / sizeof(*arrival); left; left--, arrival++) {
		for (; old_offset < MIN(arrival->offset, old_events.len);
		     removed_bytes += UNUSED_BYTES)
			old_offset += load_u32(old_events.data + old_offset);
		arrival->offset = (uint32_t)(old_offset - removed_bytes);
	}
}

int block_upgrade(struct block *block, struct buffer *converted)
{
	if (block->version == SPOOL_VERSION)
		return 0;
	converted->len = 0;
	buffer_room(converted, block->metadata.len + block->events.len + ARG_MAX_HEAD_BYTES);
	buffer_append_str(converted, block->metadata);

	int err = append_events(converted, block->events);

	if (err)
		return err;
	block->version = SPOOL_VERSION;
	block->metadata.data = converted->data;
	move_arrivals(block->metadata, block->events);
	block->events = str_after(buffer_str(converted), block->metadata.len);
	return 0;
}
