/* lib/timeline/carry.h: chooses what one segment hands on to the next, within limits.
 *
 * Everything that could be carried is offered; the youngest of each kind is kept. */
#pragma once

#include "lib/base/units.h"
#include "lib/model/roster.h"
#include "lib/timeline/sorter.h"

#define CARRY_MAX_BEGINS 8192 /* on threads, and as many again async */
#define CARRY_MAX_NAMES 16384
#define CARRY_MAX_COUNTERS 4096
#define CARRY_MAX_LOSSES 1024
#define CARRY_MAX_BYTES_PER_KIND MiB
#define CARRY_BEGIN_MAX_AGE_NS NS_PER_DAY
#define CARRY_COUNTER_MAX_AGE_NS NS_PER_HOUR

struct carry {
	const struct roster *roster;
	int64_t now_ns;
	unsigned halvings; /* of the limits on count and size; may be set after carry_init() */
	struct sorter offers;
	unsigned kind; /* of the offers being taken, and what is kept of it so far */
	size_t count, bytes;
};

void carry_init(struct carry *carry, const struct roster *roster, int64_t now_ns,
		const char *scratch_dir);
void carry_offer(struct carry *carry, const struct event *event);
void carry_offer_properties(struct carry *carry);
/* After sorter_rewind() on `offers`: gives each offer once, and says whether there is room
 * for it. */
struct event *carry_next(struct carry *carry, bool *kept);
