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
	unsigned (*sibling_flags_of)(struct redactor *redactor, struct str key, struct str text,
				     struct str before);
	/* Decides on an unsure path, given the sibling_flags in all members of the object. */
	bool (*is_secret)(struct redactor *redactor, struct str key, struct str text,
			  unsigned sibling_flags);
	/* Whether the user has listed this key of the top level, or only the defaults have. */
	bool (*is_listed)(struct redactor *redactor, struct str key);
};

/* The sibling flags of an object that has not been read for them yet. */
#define REDACTOR_SIBLINGS_UNREAD UINT32_MAX
/* An object is read a second time for its sibling flags. Deeper than this, that stops at its
 * first nested object or array, which limits how often a byte is read. */
#define REDACTOR_MAX_SIBLING_DEPTH 16

ALWAYS_INLINE bool arg_path_is_unsure(arg_path place)
{
	return place >= ARG_PATH_UNSURE && place != ARG_PATH_SECRET;
}

static inline arg_path redactor_resolve(struct redactor *redactor, arg_path place, struct str key,
					struct str text, unsigned sibling_flags)
{
	return redactor->is_secret(redactor, key, text, sibling_flags) ? ARG_PATH_SECRET
								       : place & ~ARG_PATH_UNSURE;
}

/* The path of an item of the array at `place`. `label` is the item before, if that is a string. */
ALWAYS_INLINE arg_path redactor_item(struct redactor *redactor, arg_path place, struct str label)
{
	return label.len && redactor && redactor->is_label(redactor, label) ? ARG_PATH_SECRET
									    : place;
}
