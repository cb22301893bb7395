/* daemon/net/listening.h: makes listening sockets, and knows where the default ones are.
 * Calls for Unix sockets block on the disk. */
#pragma once

#include <sys/types.h>

#include "daemon/net/address.h"
#include "lib/base/error.h"

/* How many daemons of one user can have default sockets at once. */
#define LISTENING_MAX_INSTANCES 100

/* Returns a bound socket, or a negative errno. A socket file that nobody listens on is replaced;
 * a live one gives -EADDRINUSE. A `mode` of 0 leaves that to the umask. A port of 0 is replaced
 * by the one that was given out. */
int listening_open(struct address *address, mode_t mode);
/* Whether the file at a Unix address has no socket behind it. */
bool listening_is_stale(const struct address *address);
/* Says why listening_open() failed with `err`, and returns `err`. */
int listening_error(struct error *error, int err, const struct address *address);

/* The user's own socket of that name, in a directory that only they can enter. `instance` counts
 * daemons from 1. */
int listening_default_address(const char *name, unsigned instance, struct address *address,
			      struct error *error);
/* Opens the first of those that is free. Returns the socket, or a negative errno. */
int listening_open_default(const char *name, struct address *address, struct error *error);
