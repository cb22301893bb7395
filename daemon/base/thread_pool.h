/* daemon/base/thread_pool.h: starts libuv's threads. */
#pragma once

#include <stdbool.h>

/* libuv aborts without a word if it cannot have them. This logs the limit and returns false. */
bool thread_pool_start(void);
