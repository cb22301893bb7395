#include "lib/fleet/announcement.h"

#include <errno.h>

#include "lib/base/units.h"

#define MAGIC "TRCA"
#define HEAD_BYTES 8
#define MIN_BURST_NS (4 * NS_PER_SECOND)
#define MAX_BURST_NS NS_PER_MINUTE
/* Long enough for a change of the rate to show in what the fleet announces. */
#define WINDOW_NS (2 * NS_PER_SECOND)
/* With no announcement for this long, the storm is over. */
#define CALM_NS (10 * NS_PER_SECOND)
#define MAX_GROWTH 1.5
/* A host that catches up after a long pass is no storm. */
#define MAX_EXCESS (20.0 * ANNOUNCEMENT_MAX_RATE)

void announcement_append(struct buffer *out, struct str ids)
{
	const uint32_t version = ANNOUNCEMENT_VERSION;

	buffer_append_str(out, STR(MAGIC));
	buffer_append_str(out, STR_OF_VALUE(version));
	buffer_append_str(out, ids);
}

int announcement_open(struct str message, struct str *ids)
{
	if (message.len < HEAD_BYTES || !str_starts_with(message, MAGIC))
		return -EBADMSG;
	if (load_u32(message.data + strlen(MAGIC)) > ANNOUNCEMENT_VERSION)
		return -EPROTONOSUPPORT;
	*ids = str_after(message, HEAD_BYTES);
	return ids->len % sizeof(struct trace_id) ||
			       ids->len > ANNOUNCEMENT_MAX_IDS * sizeof(struct trace_id)
		       ? -EBADMSG
		       : 0;
}

static double rate_of(const struct announcement_limit *limit, int64_t now_ns)
{
	return limit->rate > 0 && now_ns - limit->set_ns < CALM_NS ? limit->rate
								   : ANNOUNCEMENT_MAX_RATE;
}

bool announcement_limit_take(struct announcement_limit *limit, int64_t now_ns, int64_t gathered_ns)
{
	double rate = rate_of(limit, now_ns);
	double burst =
		rate * (double)MIN(MAX(gathered_ns, MIN_BURST_NS), MAX_BURST_NS) / NS_PER_SECOND;
	double refill = rate * (double)(now_ns - limit->filled_ns) / NS_PER_SECOND;

	limit->tokens = limit->filled_ns ? MIN(limit->tokens + refill, burst) : burst;
	limit->filled_ns = now_ns;
	if (limit->tokens < 1)
		return false;
	limit->tokens--;
	return true;
}

void announcement_limit_observe(struct announcement_limit *limit, size_t id_count,
				int64_t stored_ns, int64_t now_ns)
{
	int64_t length_ns = stored_ns - limit->window_ns;

	if (length_ns >= WINDOW_NS || length_ns < 0) {
		double allowed =
			ANNOUNCEMENT_MAX_RATE * (double)MAX(length_ns, WINDOW_NS) / NS_PER_SECOND;
		double factor = MIN(allowed / (double)MAX(limit->in_window, 1), MAX_GROWTH);

		limit->excess =
			MIN(MAX(limit->excess + (double)limit->in_window - allowed, 0), MAX_EXCESS);
		if (limit->excess < MAX_EXCESS / 2)
			factor = MAX(factor, 1);
		limit->rate = MIN(MAX(rate_of(limit, now_ns) * factor, 1), ANNOUNCEMENT_MAX_RATE);
		limit->set_ns = now_ns;
		limit->window_ns = stored_ns;
		limit->in_window = 0;
	}
	limit->in_window += id_count;
}
