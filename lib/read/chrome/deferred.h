/* lib/read/chrome/deferred.h: the events of a document that wait for a member which may follow
 * them: "stackFrames" or "baseTimeNanoseconds".
 *
 * Once one event waits, all that follow it do, since their order decides ties. */
#pragma once

#include "lib/read/chrome/event.h"

/* Set `tables` and the holdbacks' origins, and zero the rest. */
struct deferred {
	struct chrome_tables *tables;
	struct deferred_text events, samples;
	size_t bytes, max_bytes; /* of the events; past that they go on without */
	bool awaits_base_time;
};

/* Does what is left to do for an event whose outcome is not CHROME_DONE. */
void deferred_settle(struct deferred *deferred, struct chrome_verdict verdict, struct str text,
		     struct position position);
void deferred_begin_document(struct deferred *deferred);
/* Call before the events of a document that has given no base time. They wait if one is likely. */
void deferred_await_base_time(struct deferred *deferred, bool is_pytorch);
/* Reads the events again. Those that still lack something go on waiting. */
void deferred_release(struct deferred *deferred);
void deferred_end_document(struct deferred *deferred);
void deferred_free(struct deferred *deferred);
