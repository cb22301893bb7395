/* daemon/viewers/browser.h: gets a link into the user's browser, on this host or beyond SSH. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Starts $BROWSER or xdg-open, to outlive us. Logs and returns 0 if none starts. */
pid_t browser_launch(const char *link);
/* Once that process has ended, zeroes `pid`, and logs if it failed. Does not wait. */
void browser_check(pid_t *pid);

bool browser_is_beyond_ssh(void);
/* What to run on the browser's host so that it reaches our port, to be freed. */
char *browser_forwarding_command(uint16_t port);
