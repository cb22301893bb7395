/* daemon/sources/socket/connection.h: the connections of all listeners: reading, pausing and
 * receipts. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/sources/socket/read_coalescer.h"

union socket_handle {
	uv_handle_t handle;
	uv_stream_t stream;
	uv_pipe_t pipe;
	uv_tcp_t tcp;
};

struct connections {
	struct intake *intake;
	size_t count, max_count;
	uint64_t accepted, refused, displaced, bytes_read;
	struct map count_of_holder; /* a local user, or an address */
	struct list yielded;        /* those that have had their turn */
	uv_idle_t next_turn;
	struct read_coalescer read_coalescer;
	struct list all;
	struct list stalled; /* those that hold half an event, longest ago first */
	size_t unfinished_bytes;
	struct log_limit refusal_log;
};

void connections_init(struct connections *connections, struct intake *intake, uv_loop_t *loop);
/* After the intake's configuration has changed. */
void connections_configure(struct connections *connections);
/* Takes the connection that waits on `listener`. */
void connections_accept(struct connections *connections, uv_stream_t *listener,
			const struct listen_config *config);
/* Ends every stream, after all that a Unix socket has accepted. Those that were complete still get
 * their receipt. */
void connections_cut_off(struct connections *connections);
/* Closes the rest, with no receipt. */
void connections_close(struct connections *connections);
