/* lib/pipeline/open_route.h: a route during an export, and how the events that it keeps are
 * written.
 *
 * Most routes write as the timeline is drained. A route whose rules may look back collects its kept
 * events in a sorter instead, adds those of earlier segments, and writes at the end. */
#pragma once

#include "lib/model/span_args.h"
#include "lib/pipeline/route.h"
#include "lib/timeline/sorter.h"

struct open_route {
	struct export_route *route;
	struct chain *chain;
	/* During a look-back, tells which events the route has already written. */
	struct chain *replay_chain;
	struct chain *preview_chain; /* see tree_preview.h; may be NULL */
	struct file_set files;
	struct event_sink *sink; /* non-NULL between its begin() and end() */
	int sink_error;
	bool gathers, has_content;
	struct sorter gathered;
	struct decisions decisions; /* used if `all_rules` is not 0 */
	bool has_new_traces;        /* whose earlier events it wants */
};

struct exporter {
	struct event_consumer to_routes;
	struct open_route *backfilled; /* the route that is getting earlier events of new traces */
	struct span_keys span_keys;
	const struct export_options *options;
	struct track_table *track_table;
	struct open_route *routes, *routes_end;
	struct look_backs look_backs;
	size_t page_bytes, tree_rule_count;
	int error;
};

#define EACH_ROUTE(open, exporter)                                                             \
	for (struct open_route * (open) = (exporter)->routes; (open) < (exporter)->routes_end; \
	     (open)++)

static inline void exporter_note_error(struct exporter *exporter, int err)
{
	exporter->error = exporter->error ? exporter->error : err;
}

/* Unless it is `counted`, the chain only tells what is kept. */
struct chain_options route_chain_options(const struct exporter *exporter, struct open_route *open,
					 bool counted);
/* After its decisions are complete. */
void route_open(struct exporter *exporter, struct open_route *open);
/* After the last event: the first for a route that does not gather, the second for one that does.
 */
void route_end_writing(struct exporter *exporter, struct open_route *open);
void route_write_gathered(struct exporter *exporter, struct open_route *open);
void route_close(struct exporter *exporter, struct open_route *open);

/* These three are here for route_keep(). */
void route_gather(struct open_route *open, const struct event *event);
bool route_has_sent(const struct exporter *exporter, struct open_route *open,
		    const struct event *event);
void route_keep_points(const struct exporter *exporter, struct open_route *open,
		       const struct event *sent);

/* Only files need a layout into lanes; a sink takes the events directly. */
ALWAYS_INLINE bool route_write(struct open_route *open, const struct event *event)
{
	if (likely(open->files.layout))
		layout_put(open->files.layout, event);
	else if (open->sink)
		open->sink->put(open->sink, event);
	else
		return false;
	return true;
}

ALWAYS_INLINE unsigned received_count(const struct event *event)
{
	struct str points = event_flows(event);
	unsigned count = event->count;

	EACH_EVENT(point, points)
		count += point->count;
	return count;
}

/* Loss markers and values repeated from an earlier file are not enough to create a file. */
ALWAYS_INLINE bool is_content(const struct event *event)
{
	return event->kind != EVENT_LOSS && !event_is_repeated_value(event);
}

ALWAYS_INLINE void route_keep(const struct exporter *exporter, struct open_route *open,
			      const struct event *event, unsigned count)
{
	open->route->kept += count;
	if (unlikely(open->route->live) && route_has_sent(exporter, open, event)) {
		route_keep_points(exporter, open, event);
		return;
	}
	if (exporter->options->write_empty)
		open->route->contents |= content_of(exporter->track_table, event);
	if (unlikely(!open->has_content))
		open->has_content = is_content(event);
	if (!route_write(open, event) && open->gathers &&
	    (open->route->file_count || open->route->sink))
		route_gather(open, event);
}
