/* daemon/outputs/nats/announcement_queue.h: the traces that this host is to announce. They wait in
 * the state directory, a file for each message, until they are published or too old. */
#pragma once

#include "daemon/nats/client.h"
#include "lib/fleet/announcement.h"
#include "lib/pipeline/route.h"

struct announcement_queue {
	struct nats_client *client;
	int64_t life_ns;

	/* For the worker for passes. */
	struct trace_announcer of_route;
	struct buffer ids;
	uint64_t last_file;
	int error;

	/* Under the client's lock. */
	struct announcement_limit limit;
	bool has_files;
	struct sending_counts {
		uint64_t sent, over_limit, expired; /* traces */
		uint64_t damaged;                   /* files */
	} counts;
};

void announcement_queue_init(struct announcement_queue *queue, struct nats_client *client,
			     int64_t life_ns);
/* On the client's thread. Drops what is too old and, if it `is_connected`, publishes the rest until
 * `end_ms`. Returns whether nothing that it found is left. */
bool announcement_queue_send(struct announcement_queue *queue, bool is_connected, uint64_t end_ms);
