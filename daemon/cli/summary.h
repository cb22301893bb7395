/* daemon/cli/summary.h: saved traces read into figures, and what the reports share in showing
 * those. */
#pragma once

#include "daemon/base/json.h"
#include "daemon/cli/filtering.h"
#include "daemon/cli/loader.h"
#include "lib/report/stats.h"

#define SUMMARY_DEFAULT_ROWS 20

struct summary {
	struct loader loader;
	struct filtering filtering;
	struct stats stats;
	struct export_file file; /* gathers `stats`; may be replaced before loading */
};

/* Both log a failure; free it either way. */
enum exit_status summary_open(struct summary *summary, const struct arguments *arguments);
enum exit_status summary_load(struct summary *summary, char *const *paths, size_t count);
/* Fills in zeroed `stats` from what is loaded. Logs a failure. */
bool summary_gather(struct loader *loader, struct filtering *filtering, struct stats *stats);
void summary_free(struct summary *summary);

/* Reads the value of --top, which may be NULL. False if it is no count. */
bool summary_read_rows(const char *text, bool is_json, size_t *rows);
/* These keep a sender's text from acting on a terminal. Those that print end the line. */
void append_span_name(struct buffer *out, struct str name, bool is_async);
void append_function_name(struct buffer *out, struct str name, struct str file, uint32_t line);
void print_span_name(struct str name, bool is_async);
void print_function_name(struct str name, struct str file, uint32_t line);
/* Says how many rows a table has left out, if any. */
void print_rest(size_t count, size_t rows);
/* Prints and frees it. */
void print_json(struct json_object *report);
