/* daemon/base/libsystemd.h: libsystemd, loaded on first use. A function that is not listed fails to
 * link. */
#pragma once

#include <systemd/sd-daemon.h>

#include "daemon/base/lazy.h"

#define sd_is_socket LAZY_FUNCTION(LIBSYSTEMD, sd_is_socket)
#define sd_listen_fds LAZY_FUNCTION(LIBSYSTEMD, sd_listen_fds)
#define sd_notify LAZY_FUNCTION(LIBSYSTEMD, sd_notify)
#define sd_watchdog_enabled LAZY_FUNCTION(LIBSYSTEMD, sd_watchdog_enabled)
