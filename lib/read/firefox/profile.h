/* lib/read/firefox/profile.h: what the parts of the Firefox reader share. */
#pragma once

#include "lib/read/firefox/messages.h"
#include "lib/read/firefox/stacks.h"

/* State for the whole file. */
struct firefox_file {
	struct origin *origin;
	bool is_processed, is_ours;
	struct numbers categories;
	/* the payload fields, by type and key, that index the string table */
	struct map string_fields;
	int64_t start_ns; /* of the first process */
	int64_t invented_ids, repeats_left;
	struct buffer args;
	struct map open_requests; /* a set, by thread and id */
	struct messages messages;
};

/* One process of a Gecko profile, or all of a processed one. */
struct firefox_process {
	struct firefox_file *file;
	struct document *document;
	int64_t start_ns, interval_ns;
	struct locations locations;
	struct stacks stacks;
	const char *wrapper; /* of the old DevTools; NULL once the first thread is read */
};

struct span {
	int64_t first_ns, last_ns;
};

#define SPAN_EMPTY ((struct span){ INT64_MAX, INT64_MIN })

static inline void span_extend(struct span *span, int64_t ns)
{
	*span = (struct span){ MIN(span->first_ns, ns), MAX(span->last_ns, ns) };
}

/* Each reads the table at `at` for a thread, and returns whether it has rows. */
bool firefox_read_samples(struct firefox_process *process, uint32_t thread, const char *at,
			  int64_t shift_ns);
bool firefox_read_markers(struct firefox_process *process, uint32_t thread, const char *at);
void firefox_read_counter(struct firefox_process *process, uint32_t thread, uint32_t name,
			  bool is_running_sum, const char *at);

void firefox_read_marker_schemas(struct firefox_process *process, const char *at);
/* The times are relative to the process's start. False if there is no sample. */
bool firefox_sampled_span(struct firefox_process *process, const char *at, struct span *span);
/* The shift that aligns the samples of a wrapped profile's first thread with its markers. */
int64_t firefox_wrapper_shift_ns(struct firefox_process *process, const char *samples,
				 const char *markers);
