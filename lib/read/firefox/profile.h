/* lib/read/firefox/profile.h: what the parts of the Firefox reader share. */
#pragma once

#include "lib/read/firefox/stacks.h"

/* What holds for the whole file. */
struct firefox_file {
	struct origin *origin;
	bool is_processed, is_ours;
	struct numbers categories;
	struct map string_fields; /* by payload type and key: the value is a row of the strings */
	int64_t invented_ids, repeats_left;
	struct buffer args;
};

/* One process of a Gecko profile, or all of a processed one. */
struct firefox_process {
	struct firefox_file *file;
	struct document *document;
	int64_t start_ns, interval_ns;
	struct locations locations;
	struct stacks stacks;
};

/* Each reads the table at `at` for a thread, and returns whether it has rows. */
bool firefox_read_samples(struct firefox_process *process, uint32_t thread, const char *at);
bool firefox_read_markers(struct firefox_process *process, uint32_t thread, const char *at);
void firefox_read_counter(struct firefox_process *process, uint32_t thread, uint32_t name,
			  bool is_running_sum, const char *at);

void firefox_read_marker_schemas(struct firefox_process *process, const char *at);
