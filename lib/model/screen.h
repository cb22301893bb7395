/* lib/model/screen.h: how readers have secrets replaced as they read.
 *
 * It happens this early so that nothing of a secret, not even the keys inside a
 * secret object, gets into a catalog or an event. lib/redact provides one. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

#define SCREEN_REPLACEMENT "[redacted]"

/* Where a value lies in an event's args, as far as the screen cares. */
typedef uint32_t screen_place;
#define SCREEN_ELSEWHERE 0
#define SCREEN_TOP 1
#define SCREEN_SECRET UINT32_MAX

struct screen {
	/* The text to store instead, valid until the next call, or the same. */
	struct str (*rewrite)(struct screen *screen, struct str text);
	/* The place of the value under `key` in the object at `place`. `plain` is set if this key
	 * gives SCREEN_ELSEWHERE wherever it stands. */
	screen_place (*descend)(struct screen *screen, screen_place place, struct str key,
				bool *plain);
};
