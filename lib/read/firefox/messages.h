/* lib/read/firefox/messages.h: joins the two IPC markers of a message, which are in different
 * processes. Each becomes a slice from the sending to the receiving, as in the Firefox Profiler. */
#pragma once

#include "lib/read/origin.h"

/* If this many markers are waiting for their other half, a further one stays an instant. */
#define MAX_OPEN_MESSAGES 1000000

/* Zero it. */
struct messages {
	struct map index_of_key; /* plus 1 */
	union message_slot {
		struct event endpoint; /* the begin or end that a waiting marker was emitted as */
		size_t next_free;      /* plus 1 */
	} * slots;
	size_t count, capacity;
	size_t first_free; /* plus 1 */
};

/* Accepts `marker`, an instant. `key` is the same for both halves. */
void messages_add(struct messages *messages, struct origin *origin, struct event marker,
		  struct str args, uint64_t key, bool is_sent);
/* Ends the messages whose other half never came, with zero length, and frees all memory. */
void messages_finish(struct messages *messages, struct origin *origin);
