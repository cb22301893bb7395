/* lib/read/firefox/location.h: parses Gecko's location string into a frame. */
#pragma once

#include "lib/read/call_tree.h"
#include "lib/read/document.h"

/* Of one process. Set `version` and zero the rest. */
struct locations {
	int64_t version;
	struct library {
		int64_t start, end, offset;
		uint32_t name;
	} * libraries; /* by start */
	size_t count, capacity;
};

void locations_read_libraries(struct locations *locations, struct document *document,
			      const char *at);
uint32_t location_frame(struct catalog *catalog, const struct locations *locations,
			struct str text);
/* For a processed profile: returns `frame` placed in the library named `library`. Either may be
 * 0. */
uint32_t frame_in_library(struct catalog *catalog, uint32_t frame, uint32_t library);
