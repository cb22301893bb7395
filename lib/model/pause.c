#include "lib/model/pause.h"

bool catalog_may_have_pauses(const struct catalog *catalog)
{
	return catalog_find_text(catalog, STR(PAUSE_GC_CATEGORY)) ||
	       catalog_find_text(catalog, STR(PAUSE_LOOP_NAME));
}

static bool has_labels(const struct catalog *catalog, const struct event *event,
		       const char *category, const char *name)
{
	return str_is(catalog_text(catalog, event->category), category) &&
	       (!name || str_is(catalog_text(catalog, event->name), name));
}

bool event_is_pause(const struct catalog *catalog, const struct event *event)
{
	return event->kind == EVENT_SLICE && event->category && !event_is_async(event) &&
	       !span_context_of(event) &&
	       (has_labels(catalog, event, PAUSE_GC_CATEGORY, NULL) ||
		has_labels(catalog, event, PAUSE_LOOP_CATEGORY, PAUSE_LOOP_NAME));
}

bool event_is_wait_end(const struct catalog *catalog, const struct event *event)
{
	return event->kind == EVENT_INSTANT && span_context_of(event) &&
	       has_labels(catalog, event, WAIT_CATEGORY, WAIT_END_NAME);
}
