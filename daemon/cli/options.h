/* daemon/cli/options.h: the options that several commands share. */
#pragma once

#include "daemon/cli/command.h"
#include "daemon/query/filtering.h"
#include "daemon/query/selection.h"
#include "daemon/query/targets.h"
#include "daemon/terminal/time_window.h"

#define CONTROL_OPTION                                                                  \
	{                                                                               \
		0, "control", "PATH", "the daemon's control socket, if not the default" \
	}
#define FILTER_OPTION                                                                   \
	{                                                                               \
		0, "filter", "EXPR", "keep only events that match, such as 'dur > 1ms'" \
	}
#define TREE_OPTION                                                                     \
	{                                                                               \
		0, "tree", "EXPR", "keep slices that match, and everything inside them" \
	}
#define KEEP_TRACE_OPTION                                                              \
	{                                                                              \
		0, "keep-trace", "EXPR", "keep whole traces in which any span matches" \
	}
#define TRACE_OPTION                                                               \
	{                                                                          \
		0, "trace", "ID", "select one trace by its id, or a unique prefix" \
	}
#define LAST_OPTION                                                                          \
	{                                                                                    \
		0, "last", "DURATION", "select this much time before now, or before --until" \
	}
#define SINCE_OPTION                                                                      \
	{                                                                                 \
		0, "since", "TIME", "start at 03:12, '5m ago', an ISO 8601 or epoch time" \
	}
#define UNTIL_OPTION                                            \
	{                                                       \
		0, "until", "TIME", "end just before this time" \
	}
#define SAMPLE_TYPE_OPTION                                                                   \
	{                                                                                    \
		0, "sample-type", "TYPE", "which value to read from a pprof or perf profile" \
	}
#define SOURCE_MAPS_OPTION                                                                \
	{                                                                                 \
		0, "source-maps", "DIR", "where to find source maps from another machine" \
	}
#define OUTPUT_OPTION                                                                       \
	{                                                                                   \
		'o', "output", "FILE", "a file to write (repeatable); - is standard output" \
	}
#define FORMAT_OPTION(name)                                                              \
	{                                                                                \
		0, name, "FORMAT", "the format to write (default: by the file's suffix)" \
	}

/* Reads the configuration `file`, and each --filter, --tree and --keep-trace. `file` and
 * `output_dir` may be NULL. A failure is logged, since its kind decides the exit status. Free
 * `filtering` either way.
 */
enum exit_status options_read_rules(const struct arguments *arguments, const char *file,
				    const char *output_dir, struct filtering *filtering);

/* These fail only for wrong usage. */

/* Adds each use of the option `output`, of which there must be one, in the format that the option
 * `format` gives. */
int options_read_targets(const struct arguments *arguments, int output, int format,
			 struct targets *targets, struct error *error);
/* Joins each --filter with `and`. `*filter` stays NULL if there is none. */
int options_read_filter(const struct arguments *arguments, struct expression **filter,
			struct error *error);
/* Reads the value of --top, which may be NULL. */
int options_read_row_count(const char *text, bool is_json, size_t *rows, struct error *error);
/* Reads --last, --since and --until, which the command has as LAST_OPTION, SINCE_OPTION and
 * UNTIL_OPTION. With none of them the window is all of time. */
int options_read_window(const struct arguments *arguments, struct time_window *window,
			struct error *error);
/* Reads the operands, the window, --trace and --control, as far as the command has them. */
int options_read_selection(const struct arguments *arguments, struct selection *selection,
			   struct error *error);
