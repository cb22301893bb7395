#include "lib/sourcemap/text_cursor.h"

#include "lib/base/bytes.h"
#include "lib/base/decimal.h"
#include "lib/base/utf8.h"

/* U+2028 and U+2029 in UTF-8, without the bit that tells them apart. */
#define LINE_SEPARATOR 0xe280a8
#define BYTE_ORDER_MARK 0xefbbbf

/* Each half of a surrogate pair becomes a character of its own, which keeps columns right. */
static int take_code_unit(struct text_cursor *cursor)
{
	uint32_t unit = 0;
	char bytes[4] = "";

	for (int i = 0; i < 4; i++)
		unit = unit << 4 | (hex_digit((char)byte_stream_take(cursor->stream)) & 0xf);
	utf8_put(bytes, unit);
	cursor->pending = (uint8_t)bytes[1] | (uint32_t)(uint8_t)bytes[2] << 8;
	return (uint8_t)bytes[0];
}

static int take_from_json(struct text_cursor *cursor)
{
	int byte = cursor->pending & 0xff;

	cursor->pending >>= 8;
	if (byte)
		return byte;
	byte = byte_stream_take(cursor->stream);
	if (byte != '\\')
		return byte == '"' ? BYTE_STREAM_END : byte;
	switch (byte = byte_stream_take(cursor->stream)) {
	case 'n':
		return '\n';
	case 'r':
		return '\r';
	case 't':
	case 'f':
	case 'b':
		return ' ';
	case 'u':
		return take_code_unit(cursor);
	default:
		return byte;
	}
}

static int take(struct text_cursor *cursor)
{
	return cursor->is_json ? take_from_json(cursor) : byte_stream_take(cursor->stream);
}

struct text_cursor text_cursor_open(struct byte_stream *stream, bool is_json)
{
	struct text_cursor cursor = { .stream = stream, .is_json = is_json };

	cursor.byte = take(&cursor);
	if (cursor.byte == BYTE_ORDER_MARK >> 16) {
		for (int i = 0; i < 3; i++)
			text_cursor_advance(&cursor);
		if (cursor.earlier == BYTE_ORDER_MARK)
			cursor.position = cursor.earlier = 0;
	}
	return cursor;
}

void text_cursor_advance(struct text_cursor *cursor)
{
	int passed = cursor->byte;

	if (passed == BYTE_STREAM_END)
		return;
	cursor->earlier = cursor->earlier << 8 | (uint32_t)passed;
	cursor->byte = take(cursor);
	if (passed == '\n' || (passed == '\r' && cursor->byte != '\n') ||
	    (cursor->earlier & 0xfffffe) == LINE_SEPARATOR)
		cursor->position = text_position_of(text_line(cursor->position) + 1, 0);
	else if ((cursor->byte & 0xc0) != 0x80)
		cursor->position += 1u + (cursor->earlier >> 24 >= 0xf0);
}
