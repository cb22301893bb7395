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
/* Added to a place if the value, or the other members of its object, decide: see `is_secret`. */
#define SCREEN_UNSURE (UINT32_C(1) << 31)
#define SCREEN_SECRET UINT32_MAX

struct screen {
	/* The text to store instead, valid until the next call, or the same. */
	struct str (*rewrite)(struct screen *screen, struct str text);
	/* The place of the value under `key` in the object at `place`. `plain` is set if this key
	 * gives SCREEN_ELSEWHERE, sure or not, wherever it stands. */
	screen_place (*descend)(struct screen *screen, screen_place place, struct str key,
				bool *plain);
	/* Whether this string makes a secret of the next item of its array: ["Cookie", "a=1"]. */
	bool (*is_label)(struct screen *screen, struct str text);
	/* What one member tells about the others, as bits. `text` is its value and `before` that of
	 * the member before; each is empty unless it is a string. */
	unsigned (*clues_in)(struct screen *screen, struct str key, struct str text,
			     struct str before);
	/* Settles an unsure place, given the clues in all members of the object. */
	bool (*is_secret)(struct screen *screen, struct str key, struct str text, unsigned clues);
	/* Whether the user has listed this key of the top level, or only the defaults have. */
	bool (*is_listed)(struct screen *screen, struct str key);
};

/* Stands for the clues of an object until they are needed. */
#define SCREEN_CLUES_UNKNOWN UINT32_MAX
/* An object is read again for its clues. Below this depth that stops at the first object or array
 * in it, so no byte is read more than so many times. */
#define SCREEN_MAX_CLUE_DEPTH 16

ALWAYS_INLINE bool screen_is_unsure(screen_place place)
{
	return place >= SCREEN_UNSURE && place != SCREEN_SECRET;
}

static inline screen_place screen_settle(struct screen *screen, screen_place place, struct str key,
					 struct str text, unsigned clues)
{
	return screen->is_secret(screen, key, text, clues) ? SCREEN_SECRET : place & ~SCREEN_UNSURE;
}

/* The place of an item of the array at `place`. `label` is the item before, if that is a string. */
ALWAYS_INLINE screen_place screen_item(struct screen *screen, screen_place place, struct str label)
{
	return label.len && screen && screen->is_label(screen, label) ? SCREEN_SECRET : place;
}
