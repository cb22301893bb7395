/* daemon/core/announce.h: the start-up log lines, and the status line for systemd. */
#pragma once

#include "daemon/core/parts.h"

/* Logs its outputs, tails and listeners. */
void announce_start(const struct parts *parts);
/* The line that `systemctl status` shows. */
void announce_totals(struct service *service, struct buffer *out);
