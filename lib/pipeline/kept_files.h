/* lib/pipeline/kept_files.h: keeps each segment's keep_trace decisions, and the list of its traces,
 * in the state directory. */
#pragma once

#include "lib/pipeline/trace_history.h"
#include "lib/spool/metadata_file.h"
#include "lib/spool/store.h"

struct kept_files {
	struct trace_history history;
	const char *state_dir;
	uint64_t segment;
	int64_t now_ns; /* when the timeline's first event arrived */

	struct store_listing earlier; /* the segments that have such a file */
	bool are_older_forgotten;
	int64_t oldest_ns;      /* when the first of them began */
	struct map with_rule;   /* by a hash of a route's key and a segment */
	uint64_t first_spooled; /* the oldest segment that can be read back */
	struct metadata_file file;
	bool is_counted;
	uint64_t new_count;
};

/* Set `history.memory_bytes` afterwards, and call present_traces_init(). */
void kept_files_init(struct kept_files *files, const char *state_dir, uint64_t segment);
/* Gives `reader` the decisions of earlier segments for the route with this key, as arrays of
 * `struct saved_decision`. Call it before the route looks back. */
void kept_files_read_decisions(struct kept_files *files, uint64_t key, spill_reader *reader,
			       void *context);
/* Marks the traces that had spans in segments that are gone. `is_frugal` skips that if no deciding
 * span began near those. */
void kept_files_find_incomplete(const struct kept_files *files, uint64_t key,
				const struct recalling *recalling, bool is_frugal);
/* Gives the segment's file its name. Returns 0 or a negative errno. */
int kept_files_commit(struct kept_files *files);
void kept_files_free(struct kept_files *files);
