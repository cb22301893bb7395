/* lib/model/counts.h: what became of the events: each is written, or counted under a reason. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/map.h"

enum reason_class {
	CLASS_REJECTED, /* bad input; a receipt and --strict count these */
	CLASS_FILTERED, /* good input that no output kept */
	CLASS_ALTERED,  /* written, but not quite as it came; not part of the sum */
	CLASS_NOTED,    /* what is counted is not an event */
};

enum reason {
	REASON_BAD_JSON,
	REASON_CUT_SHORT,
	REASON_TOO_LARGE,
	REASON_TOO_DEEP,
	REASON_NOT_AN_EVENT,
	REASON_BAD_FIELD,
	REASON_UNKNOWN_FORMAT,
	REASON_NO_MEMORY,
	REASON_BAD_PROTOBUF,
	REASON_REJECTED_COUNT,
	REASON_UNSUPPORTED = REASON_REJECTED_COUNT,
	REASON_STRAY_END,
	REASON_RULE,
	REASON_BAD_UTF8,
	REASON_DEEP_LANE,
	REASON_BEGIN_GIVEN_UP,
	REASON_STACK_FOLDED,
	REASON_UNKNOWN_NODE,
	REASON_TREE_INCOMPLETE,
	REASON_UNKNOWN_RECORD,
	REASON_UNKNOWN_CODE,
	REASON_CODE_FORGOTTEN,
	REASON_PATTERN_GAVE_UP,
	REASON_NAME_SHORTENED,
	REASON_REPAIRED,
	REASON_ARGS_CUT,
	REASON_GAP,
	REASON_JSON_REPAIRED,
	REASON_LOG_LOST,
	REASON_SEGMENT_LOST,
	REASON_REPEAT,
	REASON_OTHER_SAMPLE_TYPE,
	REASON_NEGATIVE,
	REASON_IDLE,
	REASON_LABELS_CUT,
	REASON_COUNT,
};

struct reason_info {
	const char *name; /* for programs */
	const char *text; /* for people */
	enum reason_class class;
};

const struct reason_info *reason_info(enum reason reason);

struct counts {
	uint64_t received;
	uint64_t written;
	uint64_t bytes;      /* that a live source has put in the spool */
	uint64_t backfilled; /* once dropped by rules, and now written after all */
	uint64_t reasons[REASON_COUNT];
};

/* Events that `more` has backfilled no longer count as dropped in `sum`, but as written. */
void counts_add(struct counts *sum, const struct counts *more);
uint64_t counts_of_class(const struct counts *counts, enum reason_class class);

/* Counts for each source. A source is the number of a text in a catalog. A zeroed one is empty. */
struct source_counts {
	struct counts_row {
		uint32_t source;
		struct counts counts;
	} * rows, *last;
	size_t count, capacity;
	struct map row_of_source;
};

struct counts *source_counts_find(struct source_counts *source_counts, uint32_t source);
void source_counts_free(struct source_counts *source_counts);

/* Valid until the next call. */
static inline struct counts *counts_of_source(struct source_counts *source_counts, uint32_t source)
{
	if (source_counts->last && source_counts->last->source == source)
		return &source_counts->last->counts;
	return source_counts_find(source_counts, source);
}
