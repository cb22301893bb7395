/* daemon/terminal/printing.h: what `stats`, `diff` and `top` share in showing their rows. */
#pragma once

#include "daemon/base/json.h"
#include "lib/report/stats.h"

/* These keep a sender's text from acting on a terminal. Those that print end the line. */
void append_span_name(struct buffer *out, struct str name, bool is_async);
/* Follows a span's name. It appends nothing if `service` is empty. */
void append_service(struct buffer *out, struct str service);
/* The name, the service and the errors of a row. */
void append_span_row(struct buffer *out, const struct stats *stats, const struct catalog *catalog,
		     const struct span_stats *span);
void append_function_name(struct buffer *out, struct str name, struct str file, uint32_t line);
void print_span_row(const struct stats *stats, const struct catalog *catalog,
		    const struct span_stats *span);
void print_function_name(struct str name, struct str file, uint32_t line);
/* Says how many rows a table has left out, if any. */
void print_rest(size_t count, size_t rows);
/* Prints and frees it. */
void print_json(struct json_object *report);
bool is_locale_utf8(void);
/* Right-aligned in 10 columns. */
void append_duration_column(struct buffer *out, int64_t ns);
/* Prints and frees it. */
void print_page(struct buffer *page);
