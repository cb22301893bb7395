/* daemon/sources/nats/consumers.h: JetStream's pull consumers, one for each partition.
 *
 * libnats pulls by blocking, which would take a thread for each partition. Here the requests are
 * published by hand, and all replies come to one inbox. It all runs on the client's thread. */
#pragma once

#include "daemon/nats/client.h"

/* An unanswered request to pull lapses after this. */
#define PULL_LAPSES_MS 2000
/* A message is delivered again only when asked for, so this need not cover a slow disk: it is just
 * how long a partition rests after a collector has died. */
#define ACK_WAIT_MS 2000

struct consumer_state {
	uint64_t backlog;    /* messages */
	uint64_t deliveries; /* so far, to anyone */
	uint64_t done_up_to; /* all messages up to this number are acknowledged */
	bool is_shared;      /* another collector pulls from it too */
};

/* Creates the consumer if there is none. Sets the client's `failure` if it fails. */
int consumer_find(struct nats_client *client, unsigned partition, struct consumer_state *state);
/* Replaces the consumer by one that starts at the oldest message. It fails likewise. */
int consumer_remake(struct nats_client *client, unsigned partition);
/* FLEET_PARTITIONS if the stream has no message of that number, or it is in no partition. */
unsigned consumer_of_message(struct nats_client *client, uint64_t number);
/* Asks for the partition's next message. */
void consumer_pull(struct nats_client *client, unsigned partition, const char *inbox);

/* What the broker says of a message that it delivers. */
struct message_info {
	unsigned partition;
	int64_t stored_ns;
	uint64_t more; /* messages that wait behind it */
};

/* False if it is only a notice, such as that a request has lapsed. For any thread. */
bool consumer_describe(natsMsg *message, struct message_info *info);
void consumer_acknowledge(struct nats_client *client, natsMsg *message);
/* Uses the subject of an earlier acknowledgement, without acknowledging anything. */
void consumer_report_progress(struct nats_client *client, const char *subject);
