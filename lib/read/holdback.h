/* lib/read/holdback.h: keeps the text of events that came before the table they need.
 *
 * It moves to a scratch file where there is one, and else draws on the budget for tables. */
#pragma once

#include "lib/base/tape.h"
#include "lib/read/origin.h"

/* Set `origin` and zero the rest. */
struct holdback {
	struct origin *origin;
	struct tape tape;
};

/* `text` is followed by a NUL and JSON_PADDING_BYTES. */
typedef void holdback_fn(void *context, struct str text, struct position position);

/* False if there is no room. */
bool holdback_add(struct holdback *holdback, struct str text, struct position position);
/* Gives back everything, in order, and empties it. `replay` may be NULL to discard. */
void holdback_release(struct holdback *holdback, holdback_fn *replay, void *context);
