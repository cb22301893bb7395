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

/* Reads up to eight hexadecimal digits at once and returns how many. */
ALWAYS_INLINE unsigned v8_take_eight_hex(const char *at, uint64_t *value)
{
	const uint64_t ones = 0x0101010101010101;
	uint64_t word = load_u64(at), ascii = word & ones * 0x7f, lower = ascii | ones * 0x20;
	uint64_t digits = (ascii + ones * (0x80 - '0')) & ~(ascii + ones * (0x7f - '9'));
	uint64_t letters = (lower + ones * (0x80 - 'a')) & ~(lower + ones * (0x7f - 'f'));
	uint64_t others = (~(digits | letters) | word) & ones * 0x80;
	unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;

	word = (word & ones * 0x0f) + (word >> 6 & ones) * 9;
	word = count ? __builtin_bswap64(word) >> (64 - 8 * count) : 0;
	word = (word | word >> 4) & 0x00ff00ff00ff00ff;
	word = (word | word >> 8) & 0x0000ffff0000ffff;
	*value = (word | word >> 16) & 0xffffffff;
	return count;
}

/* "0x1f", or the bare "0" of some hand-made logs. */
ALWAYS_INLINE bool v8_take_address(struct str *line, uint64_t *address)
{
	const char *at = line->data + 1, *end = str_end(*line);

	if (!line->len || line->data[0] != '0')
		return false;
	*address = 0;
	if (likely(*at == 'x')) {
		unsigned count = v8_take_eight_hex(++at, address);

		at += count;
		if (count == 8) {
			uint64_t low;

			count = v8_take_eight_hex(at, &low);
			*address = *address << 4 * count | low;
			at += count;
		} else if (!count) {
			return false;
		}
	}
	if (at != end && (at > end || *at++ != ','))
		return false;
	*line = str_between(at, end);
	return true;
}

ALWAYS_INLINE bool v8_next_is_hex(struct str line)
{
	return line.len > 2 && line.data[0] == '0' && line.data[1] == 'x';
}
