/* lib/read/deferred_text.h: keeps the text of events that came before the table they need.
 *
 * The text spills to a scratch file if there is one, and otherwise counts against the memory budget
 * for tables. */
#pragma once

#include "lib/base/spill.h"
#include "lib/read/origin.h"

/* Set `origin` and zero the rest. */
struct deferred_text {
	struct origin *origin;
	struct spill spill;
};

/* `text` is followed by a NUL and JSON_PADDING_BYTES. */
typedef void deferred_text_fn(void *context, struct str text, struct position position);

/* False if there is no room. */
bool deferred_text_add(struct deferred_text *deferred_text, struct str text,
		       struct position position);
/* Passes every entry to `replay`, in order, and removes them all. `replay` may be NULL to
 * discard. */
void deferred_text_release(struct deferred_text *deferred_text, deferred_text_fn *replay,
			   void *context);
