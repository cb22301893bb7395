/* daemon/core/requests.h: what the daemon does for each request on its control socket. */
#pragma once

#include "daemon/core/daemon.h"

control_handler requests_dispatch;
