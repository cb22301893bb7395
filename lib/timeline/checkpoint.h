/* lib/timeline/checkpoint.h: chooses what the next segment must know of this one, within limits.
 *
 * Open begins, names, counter values, losses and flow points are candidates. If there are too many
 * of a kind, the sources share its limit evenly, as do the senders of a source and the processes of
 * a sender. Each keeps its youngest. */
#pragma once

#include "lib/base/units.h"
#include "lib/model/track_table.h"
#include "lib/timeline/shifts.h"
#include "lib/timeline/sorter.h"

#define CHECKPOINT_MAX_BEGINS 8192 /* on threads, and as many again async */
#define CHECKPOINT_MAX_NAMES 16384
#define CHECKPOINT_MAX_COUNTERS 4096
#define CHECKPOINT_MAX_LOSSES 1024
#define CHECKPOINT_MAX_FLOWS 4096 /* open flows, and as many finished ones */
#define CHECKPOINT_MAX_BYTES_PER_KIND MiB
#define CHECKPOINT_BEGIN_MAX_AGE_NS NS_PER_DAY
#define CHECKPOINT_COUNTER_MAX_AGE_NS NS_PER_HOUR
#define CHECKPOINT_FINISHED_FLOW_MAX_AGE_NS NS_PER_HOUR

enum candidate_kind {
	CANDIDATE_THREAD_BEGINS,
	CANDIDATE_ASYNC_BEGINS,
	CANDIDATE_NAMES,
	CANDIDATE_COUNTERS,
	CANDIDATE_LOSSES,
	CANDIDATE_OPEN_FLOWS,
	CANDIDATE_FINISHED_FLOWS,
	CANDIDATE_KIND_COUNT
};

struct checkpoint {
	/* Set these, zero the rest, and call checkpoint_init(). */
	struct track_table *track_table;
	const struct shifts *shifts;
	int64_t now_ns;
	unsigned halvings; /* of the limits on count and size */

	struct sorter candidates;
	bool is_ranked; /* each candidate is the args of an event that holds its rank */
	int error;
	struct checkpoint_usage {
		size_t count, bytes;
	} added[CANDIDATE_KIND_COUNT], kept[CANDIDATE_KIND_COUNT];
};

void checkpoint_init(struct checkpoint *checkpoint, const char *scratch_dir);
void checkpoint_add_candidate(struct checkpoint *checkpoint, const struct event *event,
			      uint32_t order);
/* Call after the begins have been added. */
void checkpoint_add_properties(struct checkpoint *checkpoint);
/* After checkpoint_rewind(), checkpoint_next() returns each candidate once, and says whether it is
 * kept. The begins of one stack come innermost first. */
void checkpoint_rewind(struct checkpoint *checkpoint);
const struct event *checkpoint_next(struct checkpoint *checkpoint, uint32_t *order, bool *kept);
/* Returns 0 or the first error from the scratch files. Candidates of other kinds may be added
 * afterwards. */
int checkpoint_clear(struct checkpoint *checkpoint);
