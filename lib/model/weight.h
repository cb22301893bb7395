/* lib/model/weight.h: the value of a sample that measures a count or bytes, and not time.
 *
 * The value is a field of the sample. Most viewers have only a time axis, so the sample's `ts_ns`
 * and `dur_ns` give it a place on one. That place is for drawing: sums use the value. */
#pragma once

#include "lib/model/event.h"

/* What a thread's samples measure. These numbers are stored, also in Perfetto files. */
enum sample_unit {
	UNIT_TICKS, /* each counts as one, however long it lasts */
	UNIT_TIME,
	UNIT_COUNT,
	UNIT_BYTES,
};

/* How much of a time axis one count or byte takes. */
#define NS_PER_WEIGHT 1000

/* The value of EVENT_FIELD_WEIGHT. */
struct __attribute__((packed)) weight {
	double value; /* from 0 to WEIGHT_MAX */
	uint8_t unit; /* UNIT_COUNT or UNIT_BYTES */
};

#define WEIGHT_MAX ((double)EVENT_MAX_NS / 1000 + 1)

/* Weights are parsed and added up in thousandths, so that sums are exact. */
static inline struct weight weight_from_thousandths(int64_t thousandths, enum sample_unit unit)
{
	int64_t whole = thousandths / 1000;

	return (struct weight){ (double)whole + (double)(thousandths % 1000) / 1000,
				(uint8_t)unit };
}

/* Returns false if the sample has no weight. */
bool weight_of_sample(const struct event *sample, struct weight *weight);

int64_t weighted_sample_amount(const struct event *sample);

/* What a sample adds to a sum: its weight in thousandths, or without one its length in ns. */
ALWAYS_INLINE int64_t sample_amount(const struct event *sample)
{
	return likely(!(sample->flags & EVENT_HAS_FIELDS)) ? sample->dur_ns
							   : weighted_sample_amount(sample);
}
