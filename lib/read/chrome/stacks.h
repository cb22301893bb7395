/* lib/read/chrome/stacks.h: a document's "stackFrames", and the stacks attached to slices. */
#pragma once

#include "lib/read/chrome/tables.h"

#define CHROME_STACK_FIELDS \
	(1u << FIELD_SF | 1u << FIELD_ESF | 1u << FIELD_STACK | 1u << FIELD_ESTACK)

/* The key of a "stackFrames" entry. */
static inline uint64_t chrome_frame_id(struct json_string id)
{
	return hash_str(id.raw, 0);
}

/* Takes the value of the entry `id` of "stackFrames". False if there is no room for it. */
bool chrome_read_stack_frame(struct chrome_tables *tables, struct json_string id,
			     struct json_scanner *scanner);
/* Appends an event's stacks to its args, outermost caller first. False if the event has to wait for
 * "stackFrames". */
bool chrome_append_stacks(struct chrome_tables *tables, const struct chrome_fields *fields,
			  char phase);
