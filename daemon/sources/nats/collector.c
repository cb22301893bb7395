#include "daemon/sources/nats/collector.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/base/lag.h"
#include "daemon/base/log.h"
#include "daemon/sources/nats/host_offsets.h"
#include "daemon/sources/nats/puller.h"
#include "lib/base/alloc.h"

/* A partition's message, on its way to the disk. */
struct spooling {
	struct intake_waiter waiter;
	struct puller *puller;
	unsigned index;
};

struct collector {
	struct puller puller;
	struct intake *intake;
	void (*on_closed)(void *context);
	void *context;

	struct batch batch;
	struct spooling spoolings[FLEET_PARTITIONS];
	struct intake_waiter for_room;
	unsigned turn;
	bool is_paused, has_logged_sharing;
	struct log_limit version_log;
	uint64_t batches, bytes, repeats;
};

static struct collector *collector_of(struct nats_client *client)
{
	return CONTAINER_OF(client, struct collector, puller.client);
}

static void on_spooled(struct intake_waiter *waiter)
{
	struct spooling *spooling = CONTAINER_OF(waiter, struct spooling, waiter);

	puller_set_stage(spooling->puller, spooling->index, STAGE_SAFE);
}

static void take(struct collector *collector, unsigned index)
{
	struct intake *intake = collector->intake;
	struct str bytes = puller_message(&collector->puller, index);
	int err = batch_open(&collector->batch, bytes);

	if (err == -EPROTONOSUPPORT) {
		log_limited(
			&collector->version_log,
			"a host forwards with a later version of traced; its partition waits until this collector is upgraded");
		puller_set_stage(&collector->puller, index, STAGE_REFUSED);
		return;
	}
	if (err)
		host_offsets_reject(intake, collector->puller.client.broker->shown);
	else
		collector->repeats += !host_offsets_take(
			intake, &collector->batch, collector->puller.partitions[index].stored_ns);
	collector->batches++;
	collector->bytes += bytes.len;
	puller_set_stage(&collector->puller, index, STAGE_SPOOLING);
	intake_wait_for_disk(intake, &collector->spoolings[index].waiter);
}

static void log_findings(struct collector *collector)
{
	uv_mutex_lock(&collector->puller.client.lock);
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		struct partition *partition = &collector->puller.partitions[index];

		if (partition->is_shared && !collector->has_logged_sharing)
			log_warning(
				"another collector takes partition %u too, which splits a host's events between the two; give each its own \"partitions\"",
				index);
		if (partition->was_remade)
			log_warning(
				"the broker's consumer for partition %u is stuck or has passed over batches, as after a crash; it is made again",
				index);
		collector->has_logged_sharing |= partition->is_shared;
		partition->was_remade = false;
	}
	uv_mutex_unlock(&collector->puller.client.lock);
}

/* When the intake has room again, reading resumes with the partition that had to wait. */
static void on_news(struct nats_client *client)
{
	struct collector *collector = collector_of(client);
	struct intake *intake = collector->intake;

	log_findings(collector);
	for (unsigned left = FLEET_PARTITIONS; left && !collector->is_paused; left--) {
		if (puller_stage(&collector->puller, collector->turn) == STAGE_DELIVERED) {
			if (intake_is_full(intake)) {
				intake_wait_for_room(intake, &collector->for_room);
				return;
			}
			take(collector, collector->turn);
		}
		collector->turn = (collector->turn + 1) % FLEET_PARTITIONS;
	}
}

static void on_room(struct intake_waiter *waiter)
{
	nats_client_notify(&CONTAINER_OF(waiter, struct collector, for_room)->puller.client);
}

static void free_collector(struct nats_client *client)
{
	struct collector *collector = collector_of(client);

	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		list_remove(&collector->spoolings[index].waiter.link);
	puller_free(&collector->puller);
	batch_free(&collector->batch);
	collector->on_closed(collector->context);
	free(collector);
}

struct collector *collector_start(uv_loop_t *loop, struct intake *intake, struct config *config,
				  void (*on_closed)(void *context), void *context)
{
	static const struct nats_client_ops ops = { "collect from",  "batches wait there",
						    COLLECTOR_INBOX, puller_run,
						    on_news,         free_collector };
	struct collector *collector = must_alloc(sizeof(*collector));

	collector->intake = intake;
	collector->on_closed = on_closed;
	collector->context = context;
	collector->for_room.wake = on_room;
	list_init(&collector->for_room.link);
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		collector->spoolings[index] =
			(struct spooling){ { .wake = on_spooled }, &collector->puller, index };
		list_init(&collector->spoolings[index].waiter.link);
	}
	nats_client_start(&collector->puller.client, &ops, loop, config, config->collect);
	return collector;
}

struct nats_client *collector_client(struct collector *collector)
{
	return &collector->puller.client;
}

bool collector_has_backlog(struct collector *collector)
{
	struct puller *puller = &collector->puller;

	uv_mutex_lock(&puller->client.lock);

	bool has_backlog = !*puller->client.failure &&
			   (!puller->has_checked || puller_backlog(puller, &(int64_t){ 0 }));

	uv_mutex_unlock(&puller->client.lock);
	return has_backlog;
}

void collector_pause(struct collector *collector)
{
	collector->is_paused = true;
	list_remove(&collector->for_room.link);
}

void collector_stop(struct collector *collector)
{
	collector_pause(collector);
	nats_client_stop(&collector->puller.client);
}

void collector_describe(struct collector *collector, struct json_object *status)
{
	struct json_object *partitions = json_put(status, "partitions", json_object_new_array());
	struct puller *puller = &collector->puller;
	int64_t oldest_ns;

	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		if (puller_takes(puller, index))
			json_object_array_add(partitions, json_object_new_uint64(index));
	uv_mutex_lock(&puller->client.lock);
	nats_client_describe(&puller->client, status);
	json_put_count(status, "backlog_batches", puller_backlog(puller, &oldest_ns));
	uv_mutex_unlock(&puller->client.lock);
	json_put_lag(status, oldest_ns);
	json_put_count(status, "batches_received", collector->batches);
	json_put_count(status, "batches_repeated", collector->repeats);
	json_put_count(status, "bytes_received", collector->bytes);
}
