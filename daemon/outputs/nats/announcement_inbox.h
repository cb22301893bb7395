/* daemon/outputs/nats/announcement_inbox.h: takes the announcements that come to their log, each
 * for a segment that has a live step still to come. It blocks on the disk. */
#pragma once

#include <uv.h>

#include "lib/base/buffer.h"
#include "lib/fleet/announcement_log.h"

struct announcement_inbox {
	const char *state_dir;
	int64_t life_ns;

	/* For the thread that receives. */
	struct buffer ids;               /* append to it */
	struct stream_position position; /* that of the log */
	struct announcement_log log;
	int64_t expired_ns;

	uv_mutex_t appending;
	uint64_t segment; /* under that; 0 until the first step */
};

void announcement_inbox_init(struct announcement_inbox *inbox, const char *state_dir,
			     int64_t life_ns);
/* For the worker, before a step. Once it returns, no more is logged for an earlier segment. */
void announcement_inbox_set_segment(struct announcement_inbox *inbox, uint64_t segment);
/* Logs `ids`, which reach up to `position`, and deletes what is too old. Returns 1 if any were
 * logged, 0 if there are none or they must wait for the first step, or a negative errno. */
int announcement_inbox_store(struct announcement_inbox *inbox, struct stream_position position);
void announcement_inbox_free(struct announcement_inbox *inbox);
