/* lib/timeline/checkpoint.h: chooses what one segment hands on to the next, within limits.
 *
 * Everything that could be carried is offered. Where a kind has too many, sources share its limit
 * evenly, as do the senders of a source and the processes of a sender. Each keeps its youngest. */
#pragma once

#include "lib/base/units.h"
#include "lib/model/track_table.h"
#include "lib/timeline/shifts.h"
#include "lib/timeline/sorter.h"

#define CHECKPOINT_MAX_BEGINS 8192 /* on threads, and as many again async */
#define CHECKPOINT_MAX_NAMES 16384
#define CHECKPOINT_MAX_COUNTERS 4096
#define CHECKPOINT_MAX_LOSSES 1024
#define CHECKPOINT_MAX_FLOWS 4096 /* that lack an end, and as many again that may get another */
#define CHECKPOINT_MAX_BYTES_PER_KIND MiB
#define CHECKPOINT_BEGIN_MAX_AGE_NS NS_PER_DAY
#define CHECKPOINT_COUNTER_MAX_AGE_NS NS_PER_HOUR
#define CHECKPOINT_FINISHED_FLOW_MAX_AGE_NS NS_PER_HOUR

enum carried_kind {
	CARRIED_THREAD_BEGINS,
	CARRIED_ASYNC_BEGINS,
	CARRIED_NAMES,
	CARRIED_COUNTERS,
	CARRIED_LOSSES,
	CARRIED_OPEN_FLOWS,
	CARRIED_FINISHED_FLOWS,
	CARRIED_KIND_COUNT
};

struct checkpoint {
	/* Set these, zero the rest, and call checkpoint_init(). */
	struct track_table *track_table;
	const struct shifts *shifts;
	int64_t now_ns;
	unsigned halvings; /* of the limits on count and size */

	struct sorter candidates;
	bool is_ranked; /* `candidates` holds each as the args of an event that has its rank */
	int error;
	struct checkpoint_usage {
		size_t count, bytes;
	} offered[CARRIED_KIND_COUNT], kept[CARRIED_KIND_COUNT];
};

void checkpoint_init(struct checkpoint *checkpoint, const char *scratch_dir);
void checkpoint_add_candidate(struct checkpoint *checkpoint, const struct event *event,
			      uint32_t order);
/* Call after the begins are offered. */
void checkpoint_add_properties(struct checkpoint *checkpoint);
/* After checkpoint_rewind(): gives each offer once, and says whether there is room for it. The
 * begins of one stack come innermost first. */
void checkpoint_rewind(struct checkpoint *checkpoint);
const struct event *checkpoint_next(struct checkpoint *checkpoint, uint32_t *order, bool *kept);
/* Returns 0 or the first error from the scratch files. Leaves it ready for offers of other kinds.
 */
int checkpoint_clear(struct checkpoint *checkpoint);
