/* A drained event has the trace id of its stored context, of its args or those of its other end, or
 * of a slice around it. So every id is in the context or the args of some event, in the segment or
 * in its checkpoint. Only the id of a named trace also depends on its host. */
#include "lib/pipeline/trace_finder.h"

#include "lib/model/pause.h"

enum mark {
	MARK_OWN_IDS = 1 << 0,
	MARK_DEPENDENT = 1 << 1, /* an event that joins the trace of the slice around it */
};

struct trace_host {
	uint32_t text; /* 0 if the process has sent none */
	bool has_named;
};

static struct trace_host *host_entry(struct trace_lanes *lanes, const struct event *event)
{
	uint32_t process = catalog_process_of(lanes->catalog, event->thread);

	ARRAY_RESERVE(lanes->hosts, lanes->host_capacity, process + 1ul);
	return &lanes->hosts[process];
}

static uint64_t process_key(const struct catalog *catalog, uint32_t thread)
{
	return catalog_process_key(catalog, catalog_process_of(catalog, thread));
}

static struct str host_of(struct trace_finder *finder, struct trace_lanes *lanes,
			  const struct event *event)
{
	uint32_t text = host_entry(lanes, event)->text;

	if (text || !finder->carried_hosts.count)
		return catalog_text(lanes->catalog, text);
	return catalog_text(&finder->carried_catalog,
			    (uint32_t)map_get(&finder->carried_hosts,
					      process_key(lanes->catalog, event->thread)));
}

static void set_host(struct trace_finder *finder, const struct event *property)
{
	struct trace_lanes *lanes = &finder->own;

	if (host_entry(lanes, property)->has_named &&
	    !str_equal(host_of(finder, lanes, property),
		       catalog_text(lanes->catalog, property->name)))
		finder->doubts |= TRACE_DOUBT_HOSTS;
	host_entry(lanes, property)->text = property->name;
}

/* The trace of this name on the daemon's own host needs sorting too: as they are stored, its events
 * cannot be told from those of other hosts. */
static enum trace_place add_named(struct trace_finder *finder, struct trace_lanes *lanes,
				  const struct event *event, struct str name,
				  enum trace_place place)
{
	struct str host = host_of(finder, lanes, event);

	host_entry(lanes, event)->has_named = true;
	if (!host.len)
		return place;
	finder->found(finder, trace_id_key(trace_id_on_host(name, host)), TRACE_AFTER_SORTING);
	return TRACE_AFTER_SORTING;
}

ALWAYS_INLINE void mark_lane(struct trace_lanes *lanes, const struct event *event, enum mark mark)
{
	lanes->marks[event_is_async(event) ? 0 : event->thread] |= (uint8_t)mark;
}

ALWAYS_INLINE void add_with_context(struct trace_finder *finder, struct trace_lanes *lanes,
				    const struct event *event, const struct span_context *span)
{
	enum trace_place place = event_is_in_trace(event) && !(event->flags & EVENT_UNFINISHED)
					 ? TRACE_AS_STORED
					 : TRACE_AFTER_SORTING;

	if (unlikely(span->flags & SPAN_NAMED_TRACE))
		place = add_named(finder, lanes, event,
				  event_field_find(event_fields(event), EVENT_FIELD_TRACE_NAME),
				  place);
	finder->found(finder, trace_id_key(span->trace_id), place);
}

/* False if its args have no trace id. */
static bool add_by_args(struct trace_finder *finder, struct trace_lanes *lanes,
			struct span_keys keys, const struct event *event)
{
	struct span_args args;

	if (!span_args_read(lanes->catalog, keys, event, &args) ||
	    !(args.span.flags & SPAN_TRACE_ID_IN_ARGS))
		return false;

	enum trace_place place = event_has_own_ids(lanes->catalog, keys, event)
					 ? TRACE_IN_LANE
					 : TRACE_AFTER_SORTING;

	if (args.span.flags & SPAN_NAMED_TRACE)
		place = add_named(finder, lanes, event, args.trace_name, place);
	if (place == TRACE_IN_LANE)
		mark_lane(lanes, event, MARK_OWN_IDS);
	finder->found(finder, trace_id_key(args.span.trace_id), place);
	return true;
}

static void add_events(struct trace_finder *finder, struct trace_lanes *lanes, struct str events)
{
	struct span_keys keys = span_keys_of(lanes->catalog);

	ARRAY_RESERVE(lanes->marks, lanes->mark_capacity,
		      catalog_count(lanes->catalog, TABLE_THREADS));
	EACH_EVENT(event, events) {
		const struct span_context *span = span_context_of(event);

		if (span) {
			add_with_context(finder, lanes, event, span);
		} else if (event->kind <= EVENT_END) {
			/* An end is in the trace of its begin, unless it becomes an instant. */
			if (!(keys.trace && event->args_bytes &&
			      add_by_args(finder, lanes, keys, event)) &&
			    (event->kind != EVENT_END || event->flags & EVENT_UNFINISHED) &&
			    !event_is_pause(lanes->catalog, event))
				mark_lane(lanes, event, MARK_DEPENDENT);
		} else if (event_is_flow(event)) {
			mark_lane(lanes, event, MARK_DEPENDENT);
		} else if (event->kind == EVENT_PROPERTY && event->property == PROPERTY_HOST &&
			   lanes == &finder->own) {
			set_host(finder, event);
		}
	}
}

void trace_finder_add(struct trace_finder *finder, struct str events)
{
	add_events(finder, &finder->own, events);
}

static bool is_carried_endpoint(struct scan *scan, const struct scan_batch *stored,
				const struct event *event)
{
	(void)scan, (void)stored;
	return event->kind == EVENT_BEGIN || event_is_flow(event);
}

/* A checkpoint is one block, in which a host may follow the begins of its process. */
static int add_carried_hosts(struct scan *scan, const struct scan_batch *stored)
{
	struct trace_finder *finder = CONTAINER_OF(scan, struct trace_finder, of_checkpoint);

	EACH_EVENT(event, stored->events)
		if (event->kind == EVENT_PROPERTY && event->property == PROPERTY_HOST &&
		    event->name)
			map_set(&finder->carried_hosts, process_key(stored->catalog, event->thread),
				catalog_add_own_text(&finder->carried_catalog,
						     catalog_text(stored->catalog, event->name)));
	return 0;
}

static int add_carried(struct scan *scan, const struct scan_batch *batch)
{
	struct trace_finder *finder = CONTAINER_OF(scan, struct trace_finder, of_checkpoint);

	add_events(finder, &finder->carried, batch->events);
	return 0;
}

void trace_finder_init(struct trace_finder *finder, const struct catalog *catalog,
		       trace_found_fn *found)
{
	*finder = (struct trace_finder){ .of_checkpoint = { &finder->carried_catalog,
							    add_carried_hosts, is_carried_endpoint,
							    add_carried },
					 .found = found,
					 .own.catalog = catalog,
					 .carried.catalog = &finder->carried_catalog };
	catalog_init(&finder->carried_catalog);
}

static uint64_t thread_key(const struct catalog *catalog, uint32_t thread)
{
	return catalog_identity_key(catalog, catalog_thread(catalog, thread),
				    process_key(catalog, thread));
}

static bool has_mixed_lane(const struct trace_lanes *own, const struct trace_lanes *carried)
{
	struct map dependent = { 0 };
	bool is_mixed = false;

	for (uint32_t i = 0; i < carried->mark_capacity; i++)
		if (carried->marks[i] & MARK_DEPENDENT)
			map_set(&dependent, thread_key(carried->catalog, i), 1);
	for (uint32_t i = 0; i < own->mark_capacity && !is_mixed; i++)
		is_mixed = own->marks[i] & MARK_OWN_IDS &&
			   (own->marks[i] & MARK_DEPENDENT ||
			    map_get(&dependent, thread_key(own->catalog, i)));
	map_free(&dependent);
	return is_mixed;
}

/* Whether a process with a named trace in the checkpoint has another host in the segment. */
static bool has_moved_process(const struct trace_finder *finder)
{
	const struct trace_lanes *own = &finder->own, *carried = &finder->carried;
	struct map named = { 0 };
	bool has_moved = false;

	for (uint32_t i = 0; i < carried->host_capacity; i++)
		if (carried->hosts[i].has_named)
			map_set(&named, catalog_process_key(carried->catalog, i), 1);
	for (uint32_t i = 0; i < own->host_capacity && named.count && !has_moved; i++) {
		uint64_t key = own->hosts[i].text ? catalog_process_key(own->catalog, i) : 0;

		has_moved =
			map_get(&named, key) &&
			!str_equal(catalog_text(own->catalog, own->hosts[i].text),
				   catalog_text(carried->catalog,
						(uint32_t)map_get(&finder->carried_hosts, key)));
	}
	map_free(&named);
	return has_moved;
}

unsigned trace_finder_doubts(const struct trace_finder *finder)
{
	return finder->doubts |
	       (has_mixed_lane(&finder->own, &finder->carried) ? TRACE_DOUBT_LANES : 0) |
	       (has_moved_process(finder) ? TRACE_DOUBT_HOSTS : 0);
}

void trace_finder_free(struct trace_finder *finder)
{
	free(finder->own.marks);
	free(finder->own.hosts);
	free(finder->carried.marks);
	free(finder->carried.hosts);
	map_free(&finder->carried_hosts);
	catalog_free(&finder->carried_catalog);
}
