/* lib/model/redactor.h: how readers have secrets replaced as they read.
 *
 * It happens this early so that nothing of a secret, not even the keys inside a
 * secret object, gets into a catalog or an event. lib/redact provides one. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

#define REDACTED_TEXT "[redacted]"

/* Where a value lies in an event's args, as far as the redactor cares. */
typedef uint32_t arg_path;
#define ARG_PATH_OTHER 0
#define ARG_PATH_TOP 1
/* Added to a path if the value, or the other members of its object, decide: see `is_secret`. */
#define ARG_PATH_UNSURE (UINT32_C(1) << 31)
#define ARG_PATH_SECRET UINT32_MAX

struct redactor {
	/* Returns the text to store: `text` itself, or a replacement that is valid until the next
	 * call. */
	struct str (*rewrite)(struct redactor *redactor, struct str text);
	/* Returns the path of the value under `key` in the object at `place`. `plain` is set if
	 * this key gives ARG_PATH_OTHER, sure or not, in any object. */
	arg_path (*descend)(struct redactor *redactor, arg_path place, struct str key, bool *plain);
	/* Whether this string makes a secret of the next item of its array: ["Cookie", "a=1"]. */
	bool (*is_label)(struct redactor *redactor, struct str text);
	/* What one member tells about the others, as bits. `text` is its value and `before` that of
	 * the member before; each is empty unless it is a string. */
	unsigned (*clues_in)(struct redactor *redactor, struct str key, struct str text,
			     struct str before);
	/* Decides on an unsure path, given the clues in all members of the object. */
	bool (*is_secret)(struct redactor *redactor, struct str key, struct str text,
			  unsigned clues);
	/* Whether the user has listed this key of the top level, or only the defaults have. */
	bool (*is_listed)(struct redactor *redactor, struct str key);
};

/* Stands for the clues of an object until they are needed. */
#define REDACTOR_CLUES_UNKNOWN UINT32_MAX
/* An object is read again for its clues. Below this depth that stops at the first object or array
 * in it, so no byte is read more than so many times. */
#define REDACTOR_MAX_CLUE_DEPTH 16

ALWAYS_INLINE bool arg_path_is_unsure(arg_path place)
{
	return place >= ARG_PATH_UNSURE && place != ARG_PATH_SECRET;
}

static inline arg_path redactor_settle(struct redactor *redactor, arg_path place, struct str key,
				       struct str text, unsigned clues)
{
	return redactor->is_secret(redactor, key, text, clues) ? ARG_PATH_SECRET
							       : place & ~ARG_PATH_UNSURE;
}

/* The path of an item of the array at `place`. `label` is the item before, if that is a string. */
ALWAYS_INLINE arg_path redactor_item(struct redactor *redactor, arg_path place, struct str label)
{
	return label.len && redactor && redactor->is_label(redactor, label) ? ARG_PATH_SECRET
									    : place;
}
