/* daemon/base/libsystemd.h: the functions of libsystemd that we call. See library.h. */
#pragma once

#include <systemd/sd-daemon.h>

#include "daemon/base/library.h"

#define LIBSYSTEMD_FUNCTIONS(F) \
	F(sd_is_socket)         \
	F(sd_listen_fds)        \
	F(sd_notify)            \
	F(sd_watchdog_enabled)

extern struct libsystemd {
	LIBSYSTEMD_FUNCTIONS(LIBRARY_POINTER)
} libsystemd;

int libsystemd_load(struct error *error);
