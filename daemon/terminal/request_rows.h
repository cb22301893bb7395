/* daemon/terminal/request_rows.h: shows the requests that `find` and `top` list. */
#pragma once

#include "daemon/base/json.h"
#include "daemon/terminal/time_window.h"
#include "lib/search/summary.h"

/* The first 16 digits of an id. A trace's name is shown whole. */
void append_short_trace(struct buffer *out, struct str trace);
/* Whether it is on the wall clock, and not of today. */
bool start_needs_date(int64_t ns, int64_t now_ns);
void append_start(struct buffer *out, int64_t ns, bool has_date);
/* Appends a table. Columns that no row has are left out, and dates unless all are of today. */
void append_request_table(struct buffer *out, const struct summary_request *rows, size_t count,
			  int64_t now_ns);
struct json_object *request_as_json(const struct summary_request *request);
/* Says that a search found nothing, and where. */
void log_no_requests(const struct time_window *window, bool has_filter);
