/* lib/fleet/announcement.h: the message by which a host tells all others which traces it keeps, and
 * the limit on how many it announces.
 *
 *	"TRCA" | version, in 32 bits | trace ids of 16 bytes */
#pragma once

#include "lib/base/buffer.h"
#include "lib/model/span_context.h"

#define ANNOUNCEMENT_VERSION 1
#define ANNOUNCEMENT_MAX_IDS 4096
/* Traces a second, from all hosts together: every host has to look each of them up. */
#define ANNOUNCEMENT_MAX_RATE 25000

/* `ids` is an array of `struct trace_id`, here and below. */
static inline size_t announcement_count(struct str ids)
{
	return ids.len / sizeof(struct trace_id);
}

void announcement_append(struct buffer *out, struct str ids);
/* Returns 0, -EPROTONOSUPPORT for a later version, or -EBADMSG. */
int announcement_open(struct str message, struct str *ids);

/* A token bucket. Each host sees the whole fleet's announcements, and lowers its own rate while
 * those are too many, so the hosts that announce least are the last to be limited. A zeroed one is
 * full. */
struct announcement_limit {
	double rate, tokens; /* traces a second, or 0 for the most; traces */
	int64_t filled_ns,
		set_ns;    /* by the host's clock: when the tokens and the rate were last set */
	int64_t window_ns; /* by the broker's clock */
	uint64_t in_window;
	double excess; /* traces by which the fleet is ahead of the most */
};

/* Whether one more trace may be announced. `now_ns` is monotonic. The trace is one of those that
 * came over the last `gathered_ns` and are decided together, so the burst covers that time. */
bool announcement_limit_take(struct announcement_limit *limit, int64_t now_ns, int64_t gathered_ns);
/* Notes a message of any host, which the broker got at `stored_ns`. */
void announcement_limit_observe(struct announcement_limit *limit, size_t id_count,
				int64_t stored_ns, int64_t now_ns);
