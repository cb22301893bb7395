/* lib/explain/causes.h: adds up the moments of one request by their cause. */
#pragma once

#include "lib/explain/span_label.h"

enum cause_kind {
	CAUSE_CPU,
	CAUSE_GC,
	CAUSE_BLOCKED,
	CAUSE_WAIT,
	CAUSE_UNKNOWN,
};

#define CAUSE_MAX_FUNCTIONS 3

/* Moments with equal keys are one cause. Texts are the labeller's, and 0 where they do not apply.
 */
struct cause_key {
	uint32_t kind;
	uint32_t service, pattern, query;
	uint32_t callee; /* the pattern of the span at which the request entered another service */
	uint32_t on, target; /* what a wait was for: "socket" and the peer, for example */
	uint32_t by_trace;   /* whose work it was: see culprit_of() */
	uint32_t by_no_request;
};

/* Parts whose ranges overlap are of one call: a span's range holds those of its descendants. */
struct call_range {
	uint64_t first, after;
};

/* The function that allocated most in a heap profile. */
struct allocation {
	uint32_t frame; /* 0 if there is no profile */
	uint64_t bytes, all_bytes;
};

struct cause {
	struct cause_key key;
	int64_t ns;
	uint32_t span;    /* the name that its spans share, or else their pattern */
	uint32_t host;    /* the one that all of its time was on, or else 0 */
	uint32_t by;      /* the name of the request `by_trace` */
	uint32_t running; /* a call that was under way, and that may or may not have been awaited */
	uint32_t calls;
	uint32_t requests; /* how many others it stands for, if they are too small to list */
	bool is_call;      /* it is the time of another service or of a client span */
	struct cause_function {
		uint32_t frame;
		int64_t ns;
	} functions[CAUSE_MAX_FUNCTIONS]; /* largest first; `frame` is 0 past the last */
	struct allocation allocation;     /* of `gc`: the largest in the profiles that cover it */

	struct call_range last_call; /* private, as is the next */
	uint32_t merged_into;
};

/* One stretch of time. */
struct cause_part {
	struct cause_key key;
	int64_t ns;
	uint32_t span, host, by, running, frame;
	struct call_range call;
	struct allocation allocation;
	bool is_call;
};

/* A zeroed one is empty. */
struct causes {
	struct cause *items;
	size_t count, capacity;
	struct map item_of_key;
	struct map function_ns; /* by the index of a cause and a frame */
};

/* Call before `ns` grows by time on that host. A service's hosts are not separate causes. */
static inline void cause_add_host(struct cause *cause, uint32_t host)
{
	cause->host = !cause->ns || cause->host == host ? host : 0;
}

/* Past it, a new cause is added to one that has only its kind. */
#define CAUSES_MAX 4096

void causes_add(struct causes *causes, const struct cause_part *part);
/* Merges what a reader would see as one cause, and sorts them by size. */
void causes_finish(struct causes *causes, int64_t request_ns);
void causes_clear(struct causes *causes);
void causes_free(struct causes *causes);
const char *cause_kind_name(enum cause_kind kind);
