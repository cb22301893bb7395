#include "lib/json/quote.h"

#include <stdlib.h>

#include "lib/base/bytes16.h"
#include "lib/base/decimal.h"

/* Copies blocks of the text while they need no escape, and returns how many bytes. */
static size_t copy_unescaped_blocks(char *to, struct str text)
{
	size_t done = 0;

	while (done < text.len && text.len >= sizeof(bytes16)) {
		size_t start = MIN(done, text.len - sizeof(bytes16));
		bytes16 bytes = load_bytes16(text.data + start);

		if (bytes16_bits((bytes16)((bytes < ' ') | (bytes == '"') | (bytes == '\\'))))
			break;
		memcpy(to + start, &bytes, sizeof(bytes));
		done = start + sizeof(bytes);
	}
	return done;
}

void json_append_quoted(struct buffer *out, struct str text)
{
	static const char hex[] = "0123456789abcdef";
	char *at = put_byte(buffer_room(out, 6 * text.len + 2), '"');
	size_t i = copy_unescaped_blocks(at, text);

	for (at += i; i < text.len; i++) {
		uint8_t byte = (uint8_t)text.data[i];

		if (likely(byte > '"' && byte != '\\')) {
			*at++ = (char)byte;
		} else if (byte == '\n') {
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

void json_append_scaled(struct buffer *out, int64_t number, int decimals)
{
	uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
	char *at = buffer_room(out, 2 * (size_t)DECIMAL_MAX_BYTES);

	*at = '-';
	at += number < 0;
	if (decimals == 6) {
		unsigned rest = (unsigned)(size % 1000000);

		at = put_unsigned(at, size / 1000000);
		*at = '.';
		for (at += rest > 0; rest; rest = rest % 100000 * 10)
			at = put_byte(at, '0' + rest / 100000);
	} else {
		at = decimals ? put_thousandths(at, size) : put_unsigned(at, size);
	}
	buffer_commit(out, at);
}

/* For the sizes that "%g" writes without an exponent. It adds decimals until the rounded digits are
 * within half a unit in the last place of `size`, all in exact integers. */
static void append_fraction(struct buffer *out, double size)
{
	uint64_t bits = load_u64(&size), hidden_bit = UINT64_C(1) << 52, digits;
	unsigned shift = 1075 - (unsigned)(bits >> 52), decimals = 0;
	__extension__ __int128 scaled = (bits & (hidden_bit - 1)) | hidden_bit, unit = 1, one = 1,
			       miss;
	char text[DECIMAL_MAX_BYTES];

	do {
		scaled *= 10;
		unit *= 10;
		decimals++;
		/* A tie goes to the even digit. */
		digits = (uint64_t)((scaled + (one << (shift - 1)) - 1 + (scaled >> shift & 1)) >>
				    shift);
		miss = scaled - (one * digits << shift);
	} while (2 * miss >= unit || -2 * miss >= unit);

	size_t len = (size_t)(put_unsigned(text, digits) - text), whole = len - MIN(len, decimals);

	buffer_append(out, whole ? text : "0", MAX(whole, 1));
	buffer_append(out, ".000", 1 + decimals - (len - whole));
	buffer_append(out, text + whole, len - whole);
}

void json_append_double(struct buffer *out, double value)
{
	size_t start = out->len;

	if (!__builtin_isfinite(value)) {
		buffer_append_str(out, value > 0   ? STR("Infinity")
				       : value < 0 ? STR("-Infinity")
						   : STR("NaN"));
		return;
	}
	if (__builtin_fabs(value) < 0x1p53 && value == (double)(int64_t)value) {
		json_append_scaled(out, (int64_t)value, 0);
		return;
	}
	if (__builtin_fabs(value) >= 1e-4 && __builtin_fabs(value) < 1e15) {
		buffer_append(out, "-", value < 0);
		append_fraction(out, __builtin_fabs(value));
		return;
	}
	for (int digits = 15; digits <= 17; digits++) {
		out->len = start;
		buffer_format(out, "%.*g", digits, value);
		if (strtod(out->data + start, NULL) == value)
			break;
	}
}
