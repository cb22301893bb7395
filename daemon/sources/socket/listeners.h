/* daemon/sources/socket/listeners.h: the sockets for events: configured, default, or systemd's. */
#pragma once

#include "daemon/sources/socket/connection.h"

struct listeners {
	uv_loop_t *loop;
	struct connections *connections;
	struct list all;
};

/* Takes the sockets that systemd passed. */
void listeners_init(struct listeners *listeners, uv_loop_t *loop, struct connections *connections);
/* Opens, keeps and closes sockets to match `config`, which must last until the next call.
 * Returns NULL, or what is wrong, to be freed: then nothing has changed. */
char *listeners_configure(struct listeners *listeners, const struct config *config);
/* Makes those again whose files are gone. */
void listeners_restore(struct listeners *listeners);
/* Logs those that are new. */
void listeners_announce(const struct listeners *listeners);
/* NULL unless the default socket is in use. */
const struct address *listeners_default_address(const struct listeners *listeners);
/* Removes the socket files that we made. */
void listeners_close(struct listeners *listeners, bool only_inherited);
