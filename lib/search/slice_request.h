/* lib/search/slice_request.h: describes any slice as a summary describes a request. */
#pragma once

#include "lib/search/summary.h"
#include "lib/write/format.h"
#include "lib/write/services.h"

/* Set `services.track_table` and zero the rest. */
struct slice_requests {
	struct services services;
	char digits[TRACE_ID_DIGITS];
};

/* Whether it has no length yet. */
static inline bool slice_goes_on(const struct event *slice)
{
	return slice->flags & (EVENT_CONTINUES | EVENT_UNFINISHED);
}

/* The texts are valid as long as the slice, and until the next call. */
static inline struct summary_request request_of_slice(struct slice_requests *requests,
						      const struct event *slice)
{
	struct services *services = &requests->services;
	const struct catalog *catalog = services->track_table->catalog;
	struct str name = catalog_text(catalog, slice->name);
	int64_t start_ns = MIN(event_extras(slice).began_ns, slice->ts_ns);
	uint32_t service = service_of_event(services, slice);

	return (struct summary_request){
		.trace = span_context_of(slice) ? trace_id_text(slice, requests->digits) : STR(""),
		.name = name.len ? name : STR(UNNAMED_SLICE),
		.service = interner_text(&services->names, service),
		.host = catalog_text(catalog,
				     process_info_of(services->track_table, slice->thread)->host),
		.start_ns = start_ns,
		.dur_ns = event_end_ns(slice) - start_ns,
		.is_error = event_is_error(catalog, slice),
	};
}

static inline void slice_requests_free(struct slice_requests *requests)
{
	services_free(&requests->services);
}
