/* daemon/net/libmicrohttpd.h: libmicrohttpd, loaded on first use. A function that is not listed
 * fails to link. */
#pragma once

#include <microhttpd.h>

#include "daemon/base/lazy.h"

#define MHD_add_response_header LAZY_FUNCTION(LIBMICROHTTPD, MHD_add_response_header)
#define MHD_create_response_from_buffer \
	LAZY_FUNCTION(LIBMICROHTTPD, MHD_create_response_from_buffer)
#define MHD_create_response_from_fd64 LAZY_FUNCTION(LIBMICROHTTPD, MHD_create_response_from_fd64)
#define MHD_destroy_response LAZY_FUNCTION(LIBMICROHTTPD, MHD_destroy_response)
#define MHD_get_connection_info LAZY_FUNCTION(LIBMICROHTTPD, MHD_get_connection_info)
#define MHD_get_daemon_info LAZY_FUNCTION(LIBMICROHTTPD, MHD_get_daemon_info)
#define MHD_get_timeout LAZY_FUNCTION(LIBMICROHTTPD, MHD_get_timeout)
#define MHD_lookup_connection_value LAZY_FUNCTION(LIBMICROHTTPD, MHD_lookup_connection_value)
#define MHD_queue_response LAZY_FUNCTION(LIBMICROHTTPD, MHD_queue_response)
#define MHD_run LAZY_FUNCTION(LIBMICROHTTPD, MHD_run)
#define MHD_run_wait LAZY_FUNCTION(LIBMICROHTTPD, MHD_run_wait)
#define MHD_start_daemon LAZY_FUNCTION(LIBMICROHTTPD, MHD_start_daemon)
#define MHD_stop_daemon LAZY_FUNCTION(LIBMICROHTTPD, MHD_stop_daemon)
