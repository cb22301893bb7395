/* lib/search/summary_layout.h: the bytes of a summary, in memory and in an index alike.
 *
 *	head	struct summary_head | list of the last run | page of the slowest | steps
 *	body	blocks: pages, and the lists of earlier runs
 *
 * Requests are grouped by trace, a run at a time, and cut into pages. A run's list refers to the
 * list before, and then gives each page's range of keys. A step is its minute, errors, worst
 * duration and number of buckets, and then each bucket's distance from the last and its count, all
 * as varints. Any change here, or to what counts as a request, changes INDEX_VERSION. */
#pragma once

#include "lib/base/spill.h"
#include "lib/model/span_context.h"
#include "lib/protobuf/reader.h"
#include "lib/search/summary.h"

#define SUMMARY_PAGE_MAX_ENTRIES 256

struct __attribute__((packed, may_alias)) summary_block {
	uint64_t offset; /* in the body */
	uint32_t bytes;  /* 0 if there is no such block */
	uint32_t checksum;
};

struct __attribute__((packed, may_alias)) summary_listed_page {
	uint64_t first_key, last_key;
	struct summary_block block;
};

enum summary_flag {
	SUMMARY_HAS_SPANS = 1 << 0,
	SUMMARY_LACKS_REQUESTS = 1 << 1, /* the runs do not have all of them */
	SUMMARY_LACKS_STEPS = 1 << 2,
};

struct __attribute__((packed, may_alias)) summary_head {
	int64_t first_ns, last_ns;
	uint64_t request_count;
	struct summary_block next_slowest; /* a page that goes on from the one in the head */
	struct summary_block inner;        /* a page of the longest spans that are no requests */
	int64_t longest_inner_ns, unlisted_inner_ns; /* -1 for none */
	uint32_t flags, list_bytes, slowest_bytes;
};

/* What the writer makes. A zeroed one has no head, and is no summary yet. */
struct summary_bytes {
	/* It was made in a pass, and reading the file may give another: see
	 * track_table_may_enclose(). */
	bool differs_from_file;
	bool keeps_all; /* may be set first; otherwise a file with no spans keeps few requests */
	struct buffer head;
	struct spill body;
};

static inline void summary_bytes_free(struct summary_bytes *bytes)
{
	buffer_free(&bytes->head);
	spill_replay(&bytes->body, NULL, NULL);
}

/* An entry of a page is a byte of these flags, its id unless that is absent or the same as the
 * last, and for a request its label, start and duration. */
enum summary_entry_flag {
	ENTRY_NO_ID = 0,
	ENTRY_LONG_ID = 1,  /* 16 bytes */
	ENTRY_SHORT_ID = 2, /* 8 bytes */
	ENTRY_NAMED_ID = 3, /* a length and a text */
	ENTRY_ID_MASK = 3,
	ENTRY_SAME_ID = 1 << 2,
	ENTRY_IS_REQUEST = 1 << 3, /* otherwise it only says that the trace is in the file */
	ENTRY_IS_ERROR = 1 << 4,
	ENTRY_BEFORE_SPANS = 1 << 5, /* not a request after all if the file has spans */
};

/* Reads the entries of a page. */
struct summary_page {
	struct wire wire;
	unsigned flags;                 /* of the current entry */
	struct str id;                  /* as it is stored */
	struct summary_request request; /* `trace` is set by summary_page_show_id() */
	char digits[TRACE_ID_DIGITS];
	/* A label is a number. The next unused one is followed by its name, service and host. */
	size_t label_count;
	struct {
		struct str name, service, host;
	} labels[SUMMARY_PAGE_MAX_ENTRIES];
};

void summary_page_open(struct summary_page *page, struct str bytes);
/* False at the end, or with `wire.failed` at an entry that is not valid. */
bool summary_page_next(struct summary_page *page);

/* `id` is stored in the form that `flags` name. The result points into it or into `digits`. */
struct str summary_id_text(unsigned flags, struct str id, char digits[TRACE_ID_DIGITS]);
/* Four bits for each of the first 16 characters of the id as it is shown, or of the last 16 after
 * as many zeros. So the ids that start with some text have a range of keys. */
uint64_t summary_id_key(unsigned flags, struct str id);
/* The keys of all ids that may be `text`, or start with it. */
void summary_key_range(struct str text, uint64_t *first_key, uint64_t *last_key);

static inline void summary_page_show_id(struct summary_page *page)
{
	page->request.trace = summary_id_text(page->flags, page->id, page->digits);
}

/* Orders requests that have the same start and duration. The second word has 32 bits. */
void summary_tie_break(const struct summary_request *request, uint64_t words[2]);

/* The latest time up to `ns` that is `origin_ns` plus a multiple of `every_ns`. */
static inline int64_t summary_step_start(int64_t ns, int64_t origin_ns, int64_t every_ns)
{
	int64_t past_ns = (int64_t)(((__int128)ns - origin_ns) % every_ns), start_ns;

	return __builtin_sub_overflow(ns, past_ns < 0 ? past_ns + every_ns : past_ns, &start_ns)
		       ? INT64_MIN
		       : start_ns;
}
