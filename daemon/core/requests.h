/* daemon/core/requests.h: what the daemon does for each request on its control socket. */
#pragma once

#include "daemon/core/daemon.h"

control_handler control_dispatch;

/* A flush waits for the next rotation, and then for the files of all segments up to it. */
void flushes_see_rotation(struct daemon *daemon);
void flushes_add_file(struct daemon *daemon, const char *path);
void flushes_see_forwarding(struct daemon *daemon);
/* Replies to those that are done, or cannot be. */
void flushes_answer(struct daemon *daemon);
