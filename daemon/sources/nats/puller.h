/* daemon/sources/nats/puller.h: a collector's thread: it keeps a message of each partition at hand.
 *
 * Each partition has a durable consumer that hands out one message at a time, so not even a
 * redelivery can change the order. */
#pragma once

#include "daemon/sources/nats/consumers.h"

/* A partition goes through these stages in a cycle. Each comment says who owns its message. */
enum stage {
	STAGE_EMPTY,     /* libnats fills it */
	STAGE_DELIVERED, /* the loop reads it */
	STAGE_SPOOLING,  /* the loop waits for the disk */
	STAGE_SAFE,      /* the thread acknowledges it */
	STAGE_REFUSED,   /* the thread leaves it with the broker */
};

struct partition {
	/* The thread's. */
	uint64_t pull_at_ms, acknowledged_at_ms;
	struct consumer_state state; /* at the last check */
	uint64_t remade_at;          /* `done_up_to` of the consumer that was last replaced */
	/* When the consumer was first found stuck, or shared; 0 if it is not. */
	uint64_t stuck_since_ms, shared_since_ms;

	/* Under the lock. */
	enum stage stage;
	natsMsg *message;
	uint64_t backlog;
	int64_t stored_ns; /* of the latest message */
	bool is_shared, was_remade;
};

/* Zero it, and start `client` with puller_run(). */
struct puller {
	struct nats_client client;
	struct partition partitions[FLEET_PARTITIONS];

	/* The thread's. */
	natsSubscription *subscription;
	char *inbox;
	char *last_ack_subject;
	uint64_t check_at_ms;
	uint64_t leftover, leftover_since_ms; /* see check_oldest() */

	bool is_subscribed, wants_check, has_checked; /* under the lock */
};

void puller_run(struct nats_client *client);
/* Once the client is closed. */
void puller_free(struct puller *puller);

static inline bool puller_takes(const struct puller *puller, unsigned index)
{
	return puller->client.broker->partitions >> index & 1;
}

enum stage puller_stage(struct puller *puller, unsigned index);
void puller_set_stage(struct puller *puller, unsigned index, enum stage stage);
/* For the owner of a message. */
struct str puller_message(const struct puller *puller, unsigned index);
/* How many messages are known to wait. Hold the lock. `oldest_ns` is 0 if their age is unknown. */
uint64_t puller_backlog(const struct puller *puller, int64_t *oldest_ns);
