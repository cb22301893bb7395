/* lib/explain/overview.h: sums the causes of many requests, and compares the slow ones with the
 * others. Which are slow is known only at the end, so each request waits in a scratch file. */
#pragma once

#include "lib/explain/explainer.h"

/* Of each; further ones are summed by kind alone, or left out. */
#define OVERVIEW_MAX_CAUSES 4096
#define OVERVIEW_MAX_TRAITS 65536

enum overview_group {
	GROUP_OTHERS,
	GROUP_SLOW,
	GROUP_COUNT,
};

struct cause_sum {
	struct cause cause; /* its `ns` is of the requests that match; it names no trace */
	uint64_t requests, last_request;
	int64_t group_ns[GROUP_COUNT];
	int64_t worst_ns;
	struct buffer worst_trace;
};

/* Something that a request has or lacks, such as an attribute's value. */
struct trait {
	uint32_t key, value; /* labels */
	uint64_t counts[GROUP_COUNT];
};

/* Set `labeller`, `records.scratch_dir` and `matches_are_slow`, and zero the rest. */
struct overview {
	struct labeller *labeller;
	/* The filter says which are slow. Otherwise their durations do. */
	bool matches_are_slow;

	uint64_t count; /* of the requests that match */
	int64_t ns;
	struct cause_sum *causes; /* once finished, largest first */
	size_t cause_count, cause_capacity;

	uint64_t group_counts[GROUP_COUNT]; /* no request is slow if none stands out */
	int64_t group_ns[GROUP_COUNT];
	int64_t least_slow_ns;
	struct trait *traits; /* once finished, only those of the slow, the most telling first */
	size_t trait_count, trait_capacity;

	/* Private. */
	struct spill records;
	uint64_t *histogram;
	struct map index_of_cause, index_of_trait, values_of_key;
	struct buffer found, args;
};

void overview_add(struct overview *overview, struct explanation *explanation,
		  const struct summary_request *request, bool is_match);
/* Returns 0 or a negative errno from the scratch file. */
int overview_finish(struct overview *overview);
void overview_free(struct overview *overview);

static inline double overview_share(const struct overview *overview, const struct trait *trait,
				    enum overview_group group)
{
	return (double)trait->counts[group] / (double)MAX(overview->group_counts[group], 1);
}
