/* daemon/outputs/nats/subscription.h: reads the stream of announcements, each message in order.
 *
 * It uses an ephemeral consumer without acknowledgements, which costs the broker least, and makes a
 * new one whenever a message may have gone astray. It all runs on the client's thread. */
#pragma once

#include "daemon/nats/client.h"
#include "lib/fleet/announcement_log.h"

/* Also its subject, which the stream of batches must not match. */
#define ANNOUNCEMENT_STREAM STREAM_NAME "-kept"

/* Set the first three and zero the rest. */
struct subscription {
	struct nats_client *client;
	struct stream_position position; /* zeroed for a host that has never read it */
	int64_t look_back_ns;            /* how far back such a host starts */
	uint64_t missed_count; /* messages that the stream dropped before they were read */

	natsSubscription *replies;
	char *inbox, *consumer;
	uint64_t delivered_count, pulled_left, heard_ms, open_at_ms;
	uint64_t joined_at;      /* the last message before such a host started */
	int64_t broker_shift_ns; /* the broker's clock minus the time since boot */
};

struct received {
	natsMsg *message; /* the caller destroys it */
	int64_t stored_ns, age_ns;
	bool is_before_joining;
};

/* Makes the stream and the consumer, unless they are there. On failure it sets the client's, unless
 * it is only too soon after subscription_close(). */
int subscription_open(struct subscription *subscription);
/* Waits that long for a message, and returns whether there is one. */
bool subscription_next(struct subscription *subscription, int64_t wait_ms,
		       struct received *received);
void subscription_close(struct subscription *subscription);
