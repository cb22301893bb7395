/* daemon/query/search_skewed.h: finds where the traces of a window go on outside it, as they do on
 * a host whose clock is off. */
#pragma once

#include "daemon/query/search.h"

/* Takes the traces that have a request in the search's window. Adds to `times`, under the owner 0,
 * each of their requests that does not lie within `loaded`, with `margin_ns` on both sides. */
int search_skewed(struct search *search, struct summary_window loaded, int64_t margin_ns,
		  struct span_times *times, struct error *error);
