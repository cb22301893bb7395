/* lib/pipeline/live.h: passes the spans of an open segment through one output's rules as they come.
 *
 * It takes the events for which event_has_own_ids() holds, and with keep_trace in a fleet also the
 * complete samples. All others need pairing or nesting, and follow in the segment's pass, in which
 * the route's `live` keeps anything from going out twice. */
#pragma once

#include "lib/pipeline/route.h"

struct live_options {
	const char *state_dir;
	uint64_t segment;             /* all before it have been through their passes */
	const struct rules *rules[2]; /* the common rules, then the output's; both outlive it */
	uint64_t key;                 /* that of the output's route */
	bool is_in_fleet;             /* as for a route */
	size_t memory_bytes, decision_bytes; /* during live_advance(); the first is for sorting */
};

struct live_step {
	uint64_t end_offset; /* may be UINT64_MAX */
	struct event_sink *sink;
	struct trace_announcer *announcer; /* may be NULL, as may `frame_mapper` */
	struct frame_mapper *frame_mapper;
};

/* False if a rule needs whole segments. Everything then goes out in the segment's pass. */
bool live_allows(const struct rules *common, const struct rules *own);

struct live *live_new(const struct live_options *options);
/* Gives the sink the kept spans of the blocks that end by `end_offset`, and the earlier spans of
 * traces that those have decided or that are newly announced. `progress` gets a record of this
 * step, for the caller to store together with what the sink made; it stays empty if nothing was
 * new. Returns 0 or a negative errno, after which `live` can only be freed. */
int live_advance(struct live *live, const struct live_step *asked, struct buffer *progress);
/* Takes the stored records, in order, so that a new `live` goes on from where an old one was. */
int live_restore(struct live *live, struct str progress);
/* For the route of the segment's pass. `live` may be NULL, and then so is the result. */
struct live_route *live_route_of(struct live *live);
void live_free(struct live *live);
