#include "lib/base/utf8.h"

#include "lib/base/bytes.h"

unsigned utf8_sequence_bytes(const char *at)
{
	const uint8_t *byte = (const uint8_t *)at;
	unsigned len = byte[0] >= 0xf0 ? 4 : byte[0] >= 0xe0 ? 3 : 2;
	/* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
	unsigned low = byte[0] == 0xe0 ? 0xa0 : byte[0] == 0xf0 ? 0x90 : 0x80;
	unsigned high = byte[0] == 0xed ? 0x9f : byte[0] == 0xf4 ? 0x8f : 0xbf;

	if (byte[0] < 0xc2 || byte[0] > 0xf4 || byte[1] < low || byte[1] > high)
		return 0;
	for (unsigned i = 2; i < len; i++)
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
	return len;
}

char *utf8_put(char *at, uint32_t code_point)
{
	if (code_point < 0x80)
		return put_byte(at, code_point);
	if ((code_point & ~0x7ffu) == 0xd800)
		code_point = UTF8_REPLACEMENT;

	unsigned more = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;

	at = put_byte(at, 0xff80u >> more | code_point >> 6 * more);
	while (more--)
		at = put_byte(at, 0x80 | (code_point >> 6 * more & 0x3f));
	return at;
}

static unsigned first_character_bytes(struct str text)
{
	char terminated[5] = { 0 };

	if ((uint8_t)text.data[0] < 0x80)
		return 1;
	memcpy(terminated, text.data, MIN(text.len, 4));
	return utf8_sequence_bytes(terminated);
}

static bool is_ascii(struct str text)
{
	uint64_t bits = load_u64(str_end(text) - 8);

	for (size_t i = 0; i + 8 < text.len; i += 8)
		bits |= load_u64(text.data + i);
	return !(bits & 0x8080808080808080);
}

bool utf8_is_valid(struct str text)
{
	if (text.len >= 8 && is_ascii(text))
		return true;
	while (text.len) {
		unsigned len = first_character_bytes(text);

		if (!len)
			return false;
		text = str_after(text, len);
	}
	return true;
}

static void append_checked(struct buffer *out, struct str text, bool printable)
{
	size_t plain = 0;

	while (plain < text.len && text.data[plain] >= ' ' && text.data[plain] < 0x7f)
		plain++;
	buffer_append(out, text.data, plain);
	text = str_after(text, plain);
	while (text.len) {
		unsigned len = first_character_bytes(text);
		uint8_t first = (uint8_t)text.data[0];
		uint8_t last = (uint8_t)text.data[len ? len - 1 : 0];

		if (!len)
			buffer_commit(out, utf8_put(buffer_room(out, 4), UTF8_REPLACEMENT));
		else if (printable &&
			 (first < 0x20 || first == 0x7f || (first == 0xc2 && last < 0xa0)))
			buffer_format(out, "\\x%02x", last);
		else
			buffer_append(out, text.data, len);
		text = str_after(text, len ? len : 1);
	}
}

void utf8_append_repaired(struct buffer *out, struct str text)
{
	append_checked(out, text, false);
}

void utf8_append_printable(struct buffer *out, struct str text)
{
	append_checked(out, text, true);
}
