/* lib/read/v8/fields.h: the comma-separated fields of a v8.log line, and their escapes.
 *
 * A line is followed by at least 16 readable bytes. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/decimal.h"

/* Takes the next field, up to a comma or the end. */
struct str v8_take_field(struct str *line);
/* The same for text, which older versions put in quotes and may hold commas then. */
struct str v8_take_text(struct str *line);
/* Each takes a field only if it is what is asked for. */
bool v8_take_integer(struct str *line, int64_t *value);
bool v8_take_time(struct str *line, int64_t *ns);

/* Appends text with V8's escapes undone, as valid UTF-8. */
void v8_append_unescaped(struct buffer *out, struct str text);
/* The same for a path or a URL. The versions that quote one do not escape it. */
void v8_append_path(struct buffer *out, struct str text, bool is_quoted);

/* "0x1f", or the bare "0" of some hand-made logs. */
ALWAYS_INLINE bool v8_take_address(struct str *line, uint64_t *address)
{
	const char *at = line->data + 1, *end = str_end(*line);

	if (!line->len || line->data[0] != '0')
		return false;
	*address = 0;
	if (likely(*at == 'x') && (at = hex_take_digits(at + 1, address)) == line->data + 2)
		return false;
	if (at != end && (at > end || *at++ != ','))
		return false;
	*line = str_between(at, end);
	return true;
}

ALWAYS_INLINE bool v8_next_is_hex(struct str line)
{
	return line.len > 2 && line.data[0] == '0' && line.data[1] == 'x';
}
