#include "lib/model/counts.h"

#include "lib/base/alloc.h"

const struct reason_info *reason_info(enum reason reason)
{
	static const struct reason_info reasons[REASON_COUNT] = {
		[REASON_BAD_JSON] = { "bad_json", "not valid JSON", CLASS_REJECTED },
		[REASON_BAD_PROTOBUF] = { "bad_protobuf", "not valid protobuf", CLASS_REJECTED },
		[REASON_CUT_SHORT] = { "cut_short", "cut short", CLASS_REJECTED },
		[REASON_TOO_LARGE] = { "too_large", "too large", CLASS_REJECTED },
		[REASON_TOO_DEEP] = { "too_deep", "nested too deep", CLASS_REJECTED },
		[REASON_NOT_AN_EVENT] = { "not_an_event", "not an event", CLASS_REJECTED },
		[REASON_BAD_FIELD] = { "bad_field", "a field is missing or wrong", CLASS_REJECTED },
		[REASON_UNKNOWN_FORMAT] = { "unknown_format", "not a trace", CLASS_REJECTED },
		[REASON_NO_MEMORY] = { "no_memory", "no room to hold it", CLASS_REJECTED },
		[REASON_UNSUPPORTED] = { "unsupported", "of a kind that traced does not read",
					 CLASS_FILTERED },
		[REASON_STRAY_END] = { "stray_end", "an end without a begin", CLASS_FILTERED },
		[REASON_BAD_UTF8] = { "bad_utf8", "text that is not UTF-8 was replaced by U+FFFD",
				      CLASS_ALTERED },
		[REASON_DEEP_LANE] = { "deep_lane", "nested too deep, so moved to another lane",
				       CLASS_ALTERED },
		[REASON_BEGIN_GIVEN_UP] = { "begin_given_up",
					    "too many or too old open begins, so closed as unfinished",
					    CLASS_ALTERED },
		[REASON_STACK_FOLDED] = { "stack_folded", "a stack too deep was folded",
					  CLASS_ALTERED },
		[REASON_UNKNOWN_NODE] = { "unknown_node", "a sample's stack is not in its profile",
					  CLASS_ALTERED },
		[REASON_UNKNOWN_RECORD] = { "unknown_record",
					    "v8.log lines of an unknown kind, skipped",
					    CLASS_NOTED },
		[REASON_UNKNOWN_CODE] = { "unknown_code",
					  "moves of code that V8 had not logged, which is harmless",
					  CLASS_NOTED },
		[REASON_CODE_FORGOTTEN] = { "code_forgotten",
					    "names of code that there was no memory to keep",
					    CLASS_NOTED },
		[REASON_REPEAT] = { "repeat", "a span that had come before", CLASS_FILTERED },
		[REASON_OTHER_SAMPLE_TYPE] = { "other_sample_type",
					       "a sample with no value of the chosen type",
					       CLASS_FILTERED },
		[REASON_NEGATIVE] = { "negative", "a sample with a negative value",
				      CLASS_FILTERED },
		[REASON_IDLE] = { "idle", "a sample of an idle CPU", CLASS_FILTERED },
		[REASON_LABELS_CUT] = { "labels_cut",
					"labels of samples that there was no room to keep",
					CLASS_NOTED },
		[REASON_RULE] = { "rule", "dropped by rules", CLASS_FILTERED },
		[REASON_TREE_INCOMPLETE] = { "tree_incomplete",
					     "a kept slice reaches past what could be looked back on, and may lack children",
					     CLASS_ALTERED },
		[REASON_PATTERN_GAVE_UP] = { "pattern_gave_up",
					     "texts on which a pattern hit its limit, and counted as no match",
					     CLASS_NOTED },
		[REASON_REPAIRED] = { "repaired", "out of order or badly nested, and repaired",
				      CLASS_ALTERED },
		[REASON_ARGS_CUT] = { "args_cut",
				      "too large for the broker, so forwarded without args",
				      CLASS_ALTERED },
		[REASON_GAP] = { "gap",
				 "events missing between a host's batches, lost by the broker or taken by another collector",
				 CLASS_NOTED },
		[REASON_JSON_REPAIRED] = { "json_repaired", "not valid JSON, and repaired",
					   CLASS_ALTERED },
		[REASON_LOG_LOST] = { "log_lost",
				      "tailed logs that were deleted or truncated before all of them was read",
				      CLASS_NOTED },
		[REASON_SEGMENT_LOST] = { "segment_lost",
					  "lost with a segment that was deleted, damaged or too large for the disk",
					  CLASS_FILTERED },
		[REASON_NAME_SHORTENED] = { "name_shortened",
					    "names that were too long or too many, and were cut or replaced",
					    CLASS_NOTED },
	};

	return &reasons[reason];
}

void counts_add(struct counts *sum, const struct counts *more)
{
	sum->received += more->received;
	sum->written += more->written;
	sum->bytes += more->bytes;
	for (int i = 0; i < REASON_COUNT; i++)
		sum->reasons[i] += more->reasons[i];

	/* An earlier process may have dropped the event, and then this one has not counted it yet.
	 */
	uint64_t known = MIN(more->backfilled, sum->reasons[REASON_RULE]);

	sum->reasons[REASON_RULE] -= known;
	sum->received += more->backfilled - known;
	sum->written += more->backfilled;
}

uint64_t counts_of_class(const struct counts *counts, enum reason_class class)
{
	uint64_t sum = 0;

	for (enum reason i = 0; i < REASON_COUNT; i++)
		if (reason_info(i)->class == class)
			sum += counts->reasons[i];
	return sum;
}

struct counts *source_counts_find(struct source_counts *source_counts, uint32_t source)
{
	size_t row = map_get(&source_counts->row_of_source, source);

	if (!row) {
		row = ++source_counts->count;
		ARRAY_RESERVE(source_counts->rows, source_counts->capacity, row);
		source_counts->rows[row - 1].source = source;
		map_set(&source_counts->row_of_source, source, row);
	}
	source_counts->last = &source_counts->rows[row - 1];
	return &source_counts->last->counts;
}

void source_counts_free(struct source_counts *source_counts)
{
	free(source_counts->rows);
	map_free(&source_counts->row_of_source);
	*source_counts = (struct source_counts){ 0 };
}
