/* Waits for a condition, and fails the test if it does not come. */
#pragma once

#include <uv.h>

#include "daemon/base/clock.h"
#include "tests/unit/support/test.h"

/* No test that passes comes near it. */
#define PATIENCE_MS 30000

#define REPEAT_UNTIL(condition, step)                                                            \
	do {                                                                                     \
		uint64_t deadline_ms_ = clock_monotonic_ms() + PATIENCE_MS;                      \
                                                                                                 \
		for (; !(condition); uv_sleep(1)) {                                              \
			check(clock_monotonic_ms() < deadline_ms_, "gave up on %s", #condition); \
			step;                                                                    \
		}                                                                                \
	} while (0)

/* For what another thread does. */
#define WAIT_UNTIL(condition) REPEAT_UNTIL(condition, (void)0)
/* For what the loop does. */
#define RUN_UNTIL(loop, condition) REPEAT_UNTIL(condition, uv_run(loop, UV_RUN_NOWAIT))

/* Runs a loop to its end, which must leave no handle open. */
static inline void finish_loop(uv_loop_t *loop)
{
	RUN_UNTIL(loop, !uv_loop_alive(loop));
	assert_int_equal(uv_loop_close(loop), 0);
}
