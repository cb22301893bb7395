#include "lib/json/quote.h"

#include "lib/base/bytes.h"

void json_append_quoted(struct buffer *out, struct str text)
{
	static const char hex[] = "0123456789abcdef";
	char *at = put_byte(buffer_room(out, 6 * text.len + 2), '"');

	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = (uint8_t)text.data[i];

		if (byte == '\n') {
			at = PUT_LITERAL(at, "\\n");
		} else if (byte < 0x20) {
			at = PUT_LITERAL(at, "\\u00");
			*at++ = hex[byte >> 4];
			*at++ = hex[byte & 15];
		} else {
			if (byte == '"' || byte == '\\')
				*at++ = '\\';
			*at++ = (char)byte;
		}
	}
	buffer_commit(out, put_byte(at, '"'));
}
