/* lib/explain/request.h: one trace's spans and waits, on the clock of the request to explain.
 *
 * Add the trace's events, link them, and start at one span. Its descendants then have their times
 * corrected for rounding and for clock skew, and know the thread that they ran on. */
#pragma once

#include "lib/base/units.h"
#include "lib/explain/activity.h"
#include "lib/explain/span_label.h"

/* Of a larger trace, the spans and waits that are added last are left out. */
#define REQUEST_MAX_SPANS 120000
#define REQUEST_MAX_WAITS 120000
/* Times from different sources in one process agree within this. */
#define CLOCK_TOLERANCE_NS (2 * NS_PER_MS)

/* A time for which a request did not run, on its process's clock. */
struct wait {
	int64_t start_ns, end_ns;
	int64_t blocked_ns; /* its last part, in which the thread ran other work */
	uint64_t span_id;
	uint32_t entry, thread;
	uint32_t on, target; /* labels: what ended it, and that socket's peer or file's path */
};

/* Indexed like the tree's nodes. */
struct request_span {
	int64_t start_ns, end_ns; /* on the request's clock */
	int64_t shift_ns;         /* added to its process's clock to get that */
	int64_t critical_ns;      /* how much of it is on the critical path */
	int64_t queued_ns;        /* of an entry: how long it may have waited to begin */
	int64_t summed_ns;        /* its CPU time by a pprof profile */
	uint32_t summed_frame;    /* the function with most of that */
	struct span_label label;
	uint32_t entry;      /* the span at which the request entered this process */
	uint32_t thread;     /* of an entry: the one that ran it */
	uint32_t callee;     /* of a call: the span that served it, or SPAN_NO_NODE */
	uint32_t stands_for; /* itself, or the span that it only wraps, and whose label it has */
	uint32_t depth;      /* below the root, without such wrappers */
	uint8_t kind;
	bool is_error, is_aborted, is_open;
	bool is_answered; /* of a call that failed: with a status from its callee */
};

/* Set `tree` as span_tree.h says, the two pointers, and zero the rest. */
struct request {
	struct span_tree tree;
	struct activity *activity;
	struct labeller *labeller;

	uint32_t root; /* the span to explain */
	struct request_span *spans;
	size_t span_capacity;
	struct map node_of_span; /* by span id: its index, plus one */
	struct wait *waits;      /* by entry, and then by end */
	size_t wait_count, wait_capacity;
	uint64_t left_out;
	uint32_t most_shifted; /* the span with the greatest skew */
};

/* Takes a span or a wait. */
void request_add(struct request *request, const struct event *event);
/* Call after span_tree_link(). */
void request_start_at(struct request *request, uint32_t root);
void request_clear(struct request *request);
/* Returns as span_tree_free(). */
int request_free(struct request *request);

/* The first wait under `entry` that ends after `ns`, or the place where it would be. */
const struct wait *request_wait_after(const struct request *request, uint32_t entry, int64_t ns);
/* The last that ends by `ns`, or NULL. */
const struct wait *request_wait_until(const struct request *request, uint32_t entry, int64_t ns);
/* Whether the item ran for a span under `entry`. */
bool request_owns(const struct request *request, uint32_t entry, const struct activity_item *item);

static inline bool span_is_call(const struct request_span *span)
{
	return span->kind == SPAN_KIND_CLIENT || span->kind == SPAN_KIND_PRODUCER;
}

/* Visits the children of a node, by start. */
#define EACH_CHILD(child, tree, parent)                                             \
	for (uint32_t(child) = (parent) + 1; (child) < (tree)->nodes[parent].after; \
	     (child) = (tree)->nodes[child].after)
