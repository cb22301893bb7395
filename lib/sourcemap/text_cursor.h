/* lib/sourcemap/text_cursor.h: moves forward through JavaScript text, and counts lines and columns
 * as V8 and source maps do: from 0, in UTF-16 units. */
#pragma once

#include "lib/sourcemap/byte_stream.h"

/* A line in the upper half and a column in the lower, so that positions compare as numbers. */
typedef uint64_t text_position;

struct text_cursor {
	struct byte_stream *stream;
	bool is_json; /* the text is the rest of a JSON string, and ends with its quote */
	int byte;     /* at `position`, or BYTE_STREAM_END */
	text_position position;
	uint32_t earlier; /* the bytes before, the latest lowest */
	uint32_t pending; /* what remains of an escaped character, the next byte lowest */
};

struct text_cursor text_cursor_open(struct byte_stream *stream, bool is_json);
void text_cursor_advance(struct text_cursor *cursor);

static inline text_position text_position_of(uint32_t line, uint32_t column)
{
	return (uint64_t)line << 32 | column;
}

static inline uint32_t text_line(text_position position)
{
	return (uint32_t)(position >> 32);
}

/* Whether it can be part of an identifier or a number. */
static inline bool is_word_byte(int byte)
{
	return (unsigned)((byte | 0x20) - 'a') < 26 || (unsigned)(byte - '0') < 10 || byte == '_' ||
	       byte == '$' || byte == '#' || byte >= 0x80;
}

/* Spaces separate `words`. */
static inline bool word_is_in(struct str word, const char *words)
{
	for (struct str rest = str_of(words); word.len && rest.len;)
		if (str_equal(str_take_until(&rest, ' '), word))
			return true;
	return false;
}
