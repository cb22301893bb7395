#include "daemon/sources/connection.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/sources/peer.h"
#include "lib/base/alloc.h"

/* For the spool, outputs, listeners and tailed files. */
#define RESERVED_DESCRIPTORS 32

struct connection {
	union socket_handle uv;
	struct connections *owner;
	struct list link, stalled_link;
	struct intake_waiter waiter;
	struct stream stream;
	size_t unfinished_bytes; /* as the owner has it counted */
	bool reading_over;
	char *source, *scope, *program;
};

static void start_reading(struct connection *connection);

/* libuv closes waiting clients without a word when descriptors run out, so we refuse first. */
static size_t connection_limit(size_t wanted)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(wanted, MAX(limit.rlim_cur, RESERVED_DESCRIPTORS + 1) - RESERVED_DESCRIPTORS);
}

void connections_configure(struct connections *connections)
{
	connections->max_count =
		connection_limit((size_t)connections->intake->config->max_connections);
}

void connections_init(struct connections *connections, struct intake *intake)
{
	*connections = (struct connections){ .intake = intake };
	connections_configure(connections);
	list_init(&connections->all);
	list_init(&connections->stalled);
}

static void count_unfinished(struct connection *connection)
{
	struct connections *owner = connection->owner;
	size_t bytes = connection->stream.unfinished.len;

	if (bytes < STREAM_ABANDON_MIN_BYTES)
		bytes = 0;
	owner->unfinished_bytes += bytes - connection->unfinished_bytes;
	connection->unfinished_bytes = bytes;
	if (bytes)
		list_append(&owner->stalled, &connection->stalled_link);
	else
		list_remove(&connection->stalled_link);
}

static void evict_stalled(struct connections *connections)
{
	size_t max_bytes = config_memory_shares(connections->intake->config).unfinished_events;

	while (connections->unfinished_bytes > max_bytes) {
		struct connection *longest =
			CONTAINER_OF(connections->stalled.next, struct connection, stalled_link);

		stream_abandon_event(&longest->stream);
		count_unfinished(longest);
	}
}

static void on_closed(uv_handle_t *handle)
{
	struct connection *connection = CONTAINER_OF(handle, struct connection, uv.handle);

	free(connection->source);
	free(connection->scope);
	free(connection->program);
	free(connection);
}

static void close_connection(struct connection *connection)
{
	connection->owner->count--;
	list_remove(&connection->link);
	list_remove(&connection->waiter.link);
	uv_close(&connection->uv.handle, on_closed);
}

static void end_stream(struct connection *connection)
{
	connection->reading_over = true;
	uv_read_stop(&connection->uv.stream);
	intake_begin(connection->owner->intake);
	stream_finish(&connection->stream);
	stream_close(&connection->stream);
	count_unfinished(connection);
	intake_end(connection->owner->intake);
}

static void send_receipt(struct intake_waiter *waiter)
{
	struct connection *connection = CONTAINER_OF(waiter, struct connection, waiter);
	const struct origin *origin = &connection->stream.origin;
	char line[80];
	int len = snprintf(line, sizeof(line),
			   "{\"received\":%" PRIu64 ",\"rejected\":%" PRIu64 "}\n",
			   origin->received, origin->rejected);

	/* It is all we ever write, so the socket has room. */
	uv_try_write(&connection->uv.stream, &(uv_buf_t){ line, (size_t)len }, 1);
	close_connection(connection);
}

static void resume(struct intake_waiter *waiter)
{
	start_reading(CONTAINER_OF(waiter, struct connection, waiter));
}

/* All connections read into one chunk; giving none makes libuv report UV_ENOBUFS. */
static void lend_chunk(uv_handle_t *handle, size_t suggested_bytes, uv_buf_t *buffer)
{
	struct intake *intake = CONTAINER_OF(handle, struct connection, uv.handle)->owner->intake;

	(void)suggested_bytes;
	*buffer = uv_buf_init(intake->chunk->data,
			      intake_is_full(intake) ? 0 : sizeof(intake->chunk->data));
}

static int feed(struct connection *connection, size_t len)
{
	struct intake *intake = connection->owner->intake;

	connection->owner->bytes_read += len;
	intake_begin(intake);

	int err = stream_feed(&connection->stream, intake->chunk, len);

	count_unfinished(connection);
	evict_stalled(connection->owner);
	intake_end(intake);
	return err;
}

static void on_read(uv_stream_t *stream, ssize_t len, const uv_buf_t *buffer)
{
	struct connection *connection = CONTAINER_OF(stream, struct connection, uv.stream);
	struct intake *intake = connection->owner->intake;

	(void)buffer;
	if (len == UV_ENOBUFS) {
		uv_read_stop(stream);
		connection->waiter.wake = resume;
		intake_wait_for_room(intake, &connection->waiter);
	} else if (len == UV_EOF) {
		end_stream(connection);
		connection->waiter.wake = send_receipt;
		intake_wait_for_disk(intake, &connection->waiter);
	} else if (len < 0 || (len && feed(connection, (size_t)len) < 0)) {
		end_stream(connection);
		close_connection(connection);
	}
}

static void start_reading(struct connection *connection)
{
	uv_read_start(&connection->uv.stream, lend_chunk, on_read);
}

static void open_stream(struct connection *connection, const struct peer *peer,
			const struct listen_config *config)
{
	struct origin *origin = &connection->stream.origin;

	connection->source = must_strdup(config->name ? config->name : peer->source);
	origin->name_scope = connection->scope = must_strdup(peer->scope);
	origin->program = connection->program = *peer->program ? must_strdup(peer->program) : NULL;
	origin->default_pid = peer->pid ? peer->pid : ID_ABSENT;
	origin->clock = config->clock;
	origin->user = address_is_unix(&peer->address) ? peer->uid : (uid_t)-1;
	intake_adopt(connection->owner->intake, origin, connection->source);
	origin_open(origin, peer->sender);
}

static bool is_refused(struct connections *connections, const struct peer *peer,
		       const struct listen_config *config)
{
	if (!allow_list_allows(&config->allow, &peer->address))
		log_limited(&connections->refusal_log,
			    "refused a connection from %s: it is not in the \"allow\" list",
			    peer->source);
	else if (connections->count > connections->max_count)
		log_limited(&connections->refusal_log,
			    "refused a connection from %s: %zu are open, which is the limit",
			    peer->source, connections->max_count);
	else
		return false;
	return true;
}

void connections_accept(struct connections *connections, uv_stream_t *listener,
			const struct listen_config *config)
{
	struct connection *connection = must_alloc(sizeof(*connection));
	struct peer peer;
	int fd;

	connection->owner = connections;
	list_init(&connection->link);
	list_init(&connection->stalled_link);
	list_init(&connection->waiter.link);
	list_append(&connections->all, &connection->link);
	connections->count++;
	if (listener->type == UV_TCP)
		uv_tcp_init(listener->loop, &connection->uv.tcp);
	else
		uv_pipe_init(listener->loop, &connection->uv.pipe, 0);
	if (uv_accept(listener, &connection->uv.stream) < 0 ||
	    uv_fileno(&connection->uv.handle, &fd) < 0) {
		close_connection(connection);
		return;
	}
	peer_identify(fd, ++connections->accepted, &peer);
	if (is_refused(connections, &peer, config)) {
		connections->refused++;
		close_connection(connection);
		return;
	}
	/* A host that vanishes would otherwise hold its connection for ever. */
	if (listener->type == UV_TCP)
		uv_tcp_keepalive(&connection->uv.tcp, 1, 60);
	open_stream(connection, &peer, config);
	start_reading(connection);
}

/* From the shutdown on the sender's writes fail, so it knows what got here and what did not. */
static void read_what_was_accepted(struct connection *connection)
{
	struct chunk *chunk = connection->owner->intake->chunk;
	int fd;

	if (connection->uv.handle.type != UV_NAMED_PIPE ||
	    uv_fileno(&connection->uv.handle, &fd) < 0 || shutdown(fd, SHUT_RD) < 0)
		return;
	for (ssize_t len; !connection->owner->intake->spooler.error &&
			  (len = read(fd, chunk->data, sizeof(chunk->data))) > 0;)
		if (feed(connection, (size_t)len) < 0)
			break;
}

void connections_cut_off(struct connections *connections)
{
	EACH_IN_LIST(connection, &connections->all, struct connection, link) {
		if (!connection->reading_over) {
			read_what_was_accepted(connection);
			end_stream(connection);
			close_connection(connection);
		}
	}
}

void connections_close(struct connections *connections)
{
	while (!list_is_empty(&connections->all))
		close_connection(CONTAINER_OF(connections->all.next, struct connection, link));
}
