/* lib/read/chrome/event.h: gives the fields of a Chrome trace event their meaning. */
#pragma once

#include "lib/read/chrome/fields.h"
#include "lib/read/chrome/pieces.h"
#include "lib/read/chrome/profiles.h"

#define CHROME_BASE_TIME_KEY "baseTimeNanoseconds"

/* What events of one stream refer to. */
struct chrome_tables {
	struct origin *origin;
	struct call_tree stack_frames;
	int64_t base_ns; /* what the document's times count from */
	bool stack_frames_may_follow;
	bool slices_await_frames; /* while those may follow; samples always do */
	bool defers_all;
	struct pieces pieces;
	struct profiles profiles;
	struct profile_event profile_event; /* after CHROME_PROFILE; its position is unset */
};

struct chrome_verdict {
	enum {
		CHROME_DONE,
		CHROME_REJECTED,
		CHROME_EARLY_EVENT,
		CHROME_EARLY_SAMPLE,
		CHROME_PROFILE
	} outcome;
	enum reason reason; /* if rejected */
	const char *cause;
};

/* Completes the event that chrome_scan_fields() began in the event buffer, or takes it out again.
 * An item of a document's "samples" `is_sample`, whatever its fields. Only a done one
 * is counted. */
struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample);

/* The key of a "stackFrames" entry. */
uint64_t chrome_frame_id(struct json_string id);
