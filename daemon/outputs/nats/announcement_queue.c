#include "daemon/outputs/nats/announcement_queue.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/outputs/nats/subscription.h"
#include "lib/spool/store.h"

static struct announcement_queue *queue_of(struct trace_announcer *of_route)
{
	return CONTAINER_OF(of_route, struct announcement_queue, of_route);
}

static void set_has_files(struct announcement_queue *queue)
{
	uv_mutex_lock(&queue->client->lock);
	queue->has_files = true;
	uv_mutex_unlock(&queue->client->lock);
}

/* A file's number is its time, which tells its age and is used by no other process. */
static void save(struct announcement_queue *queue)
{
	queue->last_file = MAX(queue->last_file + 1, (uint64_t)clock_ns(CLOCK_REALTIME));

	char *path =
		store_path(queue->client->config->state_dir, queue->last_file, STORE_TO_ANNOUNCE);
	int err = store_save_metadata(path, buffer_str(&queue->ids));

	queue->error = queue->error ? queue->error : err;
	free(path);
	buffer_free(&queue->ids);
	set_has_files(queue);
}

static int flush(struct trace_announcer *of_route)
{
	struct announcement_queue *queue = queue_of(of_route);

	if (queue->ids.len)
		save(queue);

	int err = queue->error;

	queue->error = 0;
	return err;
}

static bool put(struct trace_announcer *of_route, struct trace_id id, int64_t started_ns)
{
	struct announcement_queue *queue = queue_of(of_route);

	uv_mutex_lock(&queue->client->lock);

	bool is_allowed = announcement_limit_take(&queue->limit, clock_ns(CLOCK_BOOTTIME),
						  clock_ns(CLOCK_REALTIME) - started_ns);

	queue->counts.over_limit += !is_allowed;
	uv_mutex_unlock(&queue->client->lock);
	if (is_allowed)
		buffer_append_str(&queue->ids, STR_OF_VALUE(id));
	else
		nats_client_notify(queue->client);
	if (announcement_count(buffer_str(&queue->ids)) == ANNOUNCEMENT_MAX_IDS)
		save(queue);
	return is_allowed;
}

void announcement_queue_init(struct announcement_queue *queue, struct nats_client *client,
			     int64_t life_ns)
{
	*queue = (struct announcement_queue){ client, life_ns, { put, flush }, .has_files = true };
}

/* Half of the broker's limit leaves room for the head and for the broker's own headers. */
static natsStatus publish(struct nats_client *client, struct str ids)
{
	size_t room = (size_t)libnats.natsConnection_GetMaxPayload(client->connection) / 2;
	size_t max_bytes = MAX(room / sizeof(struct trace_id), 1) * sizeof(struct trace_id);
	struct buffer message = { 0 };
	natsStatus status = NATS_OK;

	for (size_t at = 0; at < ids.len && !status; at += max_bytes) {
		message.len = 0;
		announcement_append(&message,
				    (struct str){ ids.data + at, MIN(ids.len - at, max_bytes) });
		status = libnats.js_Publish(NULL, client->js, ANNOUNCEMENT_STREAM, message.data,
					    (int)message.len, NULL, NULL);
	}
	buffer_free(&message);
	return status;
}

/* Returns whether the file is gone. */
static bool send_file(struct announcement_queue *queue, uint64_t number, bool is_connected)
{
	struct nats_client *client = queue->client;
	bool has_expired = clock_ns(CLOCK_REALTIME) - (int64_t)number > queue->life_ns;

	if (!has_expired && !is_connected)
		return false;

	char *path = store_path(client->config->state_dir, number, STORE_TO_ANNOUNCE);
	struct buffer ids = { 0 };
	bool is_whole = store_load_metadata(path, &ids);
	natsStatus status = has_expired ? NATS_OK : publish(client, buffer_str(&ids));

	if (status) {
		nats_client_check(client, status);
	} else {
		unlink(path);
		uv_mutex_lock(&client->lock);
		*(has_expired ? &queue->counts.expired : &queue->counts.sent) +=
			announcement_count(buffer_str(&ids));
		queue->counts.damaged += !is_whole;
		uv_mutex_unlock(&client->lock);
		nats_client_notify(client);
	}
	buffer_free(&ids);
	free(path);
	return !status;
}

bool announcement_queue_send(struct announcement_queue *queue, bool is_connected, uint64_t end_ms)
{
	struct store_listing files = { 0 };
	size_t sent = 0;

	uv_mutex_lock(&queue->client->lock);

	bool has_files = queue->has_files;

	queue->has_files = false;
	uv_mutex_unlock(&queue->client->lock);
	if (has_files)
		store_list(queue->client->config->state_dir, STORE_TO_ANNOUNCE, &files);
	while (sent < files.count && clock_monotonic_ms() < end_ms &&
	       send_file(queue, files.numbers[sent], is_connected))
		sent++;
	free(files.numbers);
	if (sent < files.count)
		set_has_files(queue);
	return sent == files.count;
}
