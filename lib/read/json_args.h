/* lib/read/json_args.h: turns JSON into an event's args, as it is scanned. */
#pragma once

#include "lib/json/scanner.h"
#include "lib/model/event_buffer.h"

/* Takes one value and appends it as args to the event buffer's events. An object's members become
 * the args; any other non-empty value goes under the key "args". */
void json_read_args(struct json_scanner *scanner, struct event_buffer *event_buffer);
/* The same, but appends them to `args`. Readers of other formats write their args as JSON and call
 * this, so that secrets are redacted in one place. It pads `json`. */
void json_read_args_from(struct buffer *json, struct event_buffer *event_buffer,
			 struct buffer *args);

/* The catalog's number for a string that the scanner has taken. */
ALWAYS_INLINE uint32_t json_text_id(struct event_buffer *event_buffer, struct json_string string)
{
	return likely(!string.encoded)
		       ? catalog_add_padded_text(event_buffer->catalog, string.raw)
		       : catalog_add_text(event_buffer->catalog,
					  json_text(string, &event_buffer->scratch));
}
