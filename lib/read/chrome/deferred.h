/* lib/read/chrome/deferred.h: the events of a document that wait for a member which may follow
 * them: "stackFrames" or "baseTimeNanoseconds".
 *
 * Once one event is deferred, all later ones are too, since arrival order breaks ties. */
#pragma once

#include "lib/read/chrome/event.h"

/* Set `tables` and the origins of `events` and `samples`, and zero the rest. */
struct deferred {
	struct chrome_tables *tables;
	struct deferred_text events, samples;
	size_t bytes, max_bytes; /* of `events`; past the limit, they stop waiting */
	bool awaits_base_time;
};

/* Handles an event whose outcome is not CHROME_DONE. */
void deferred_handle(struct deferred *deferred, struct chrome_verdict verdict, struct str text,
		     struct position position);
void deferred_begin_document(struct deferred *deferred);
/* Call before the events of a document that has no base time yet. Defers them if one is likely to
 * follow. */
void deferred_await_base_time(struct deferred *deferred, bool is_pytorch);
/* Reads the deferred events again. Those that still lack something stay deferred. */
void deferred_release(struct deferred *deferred);
void deferred_end_document(struct deferred *deferred);
void deferred_free(struct deferred *deferred);
