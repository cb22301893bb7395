/* daemon/sources/listening.h: makes listening sockets, and knows where the default ones are. */
#pragma once

#include "daemon/sources/address.h"

/* Returns a bound socket, or a negative errno. A socket file that nobody listens on is replaced;
 * a live one gives -EADDRINUSE. A port of 0 is replaced by the one that was given out. */
int listening_open(struct address *address);
/* Logs why listening_open() failed. */
void listening_log_failure(const struct address *address, int err);

/* The user's own socket of that name, in a directory that only they can enter. `instance` counts
 * daemons from 1. Returns NULL, or what is wrong, to be freed. */
char *listening_default_address(const char *name, unsigned instance, struct address *address);
