#include "daemon/outputs/nats/announcement_inbox.h"

#include <stdlib.h>

#include "daemon/base/clock.h"
#include "lib/spool/store.h"

#define EXPIRE_EVERY_NS (10 * NS_PER_SECOND)

void announcement_inbox_init(struct announcement_inbox *inbox, const char *state_dir,
			     int64_t life_ns)
{
	*inbox = (struct announcement_inbox){ .state_dir = state_dir, .life_ns = life_ns };
	uv_mutex_init(&inbox->appending);
}

void announcement_inbox_set_segment(struct announcement_inbox *inbox, uint64_t segment)
{
	uv_mutex_lock(&inbox->appending);
	inbox->segment = MAX(inbox->segment, segment);
	uv_mutex_unlock(&inbox->appending);
}

/* A pass needs all that came during its segment, however long that is. The pass over the previous
 * one may still be running: it ends by writing the checkpoint. */
static void expire(struct announcement_inbox *inbox, const struct announced *latest)
{
	int64_t needed_ns = latest->arrival_ns;

	if (llabs(latest->arrival_ns - inbox->expired_ns) < EXPIRE_EVERY_NS)
		return;
	inbox->expired_ns = latest->arrival_ns;
	for (uint64_t segment = latest->segment - 1; segment <= latest->segment; segment++) {
		int64_t started_ns = store_started_ns(inbox->state_dir, segment);

		if (started_ns &&
		    !store_status(inbox->state_dir, segment + 1, STORE_CHECKPOINT).st_nlink)
			needed_ns = MIN(needed_ns, started_ns);
	}
	announcement_log_expire(inbox->state_dir, needed_ns - inbox->life_ns);
}

int announcement_inbox_store(struct announcement_inbox *inbox, struct stream_position position)
{
	struct announced entry = { 0, position, clock_ns(CLOCK_REALTIME), buffer_str(&inbox->ids),
				   0 };
	/* The log keeps its last file for the position, so an empty one lets the last ids expire.
	 */
	bool is_due =
		memcmp(&position, &inbox->position, sizeof(position)) != 0 || entry.ids.len ||
		(position.sequence && entry.arrival_ns - inbox->log.opened_ns > inbox->life_ns);

	uv_mutex_lock(&inbox->appending);
	entry.segment = inbox->segment;

	bool must_wait = !entry.segment && entry.ids.len;
	int err = is_due && !must_wait
			  ? announcement_log_append(&inbox->log, inbox->state_dir, &entry)
			  : 0;

	uv_mutex_unlock(&inbox->appending);
	if (must_wait)
		return 0;
	if (entry.segment)
		expire(inbox, &entry);
	if (err)
		return err;
	inbox->position = position;
	buffer_free(&inbox->ids);
	return entry.ids.len > 0;
}

void announcement_inbox_free(struct announcement_inbox *inbox)
{
	uv_mutex_destroy(&inbox->appending);
	buffer_free(&inbox->ids);
}
