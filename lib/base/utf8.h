/* lib/base/utf8.h: checks and repairs UTF-8. Readers use it, so that later stages see only valid
 * text. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define UTF8_REPLACEMENT 0xfffd
#define UTF8_BOM "\xef\xbb\xbf"

/* The length of the non-ASCII character at `at`, or 0 if it is malformed. Stops at a NUL. */
unsigned utf8_sequence_bytes(const char *at);
/* Writes up to four bytes; a surrogate becomes the replacement character. */
char *utf8_put(char *at, uint32_t code_point);
bool utf8_is_valid(struct str text);
/* Appends `text` with each malformed byte replaced. */
void utf8_append_repaired(struct buffer *out, struct str text);
/* Appends `text` with control characters spelled out, so that it stays text on a terminal. */
void utf8_append_printable(struct buffer *out, struct str text);

/* The whole characters of valid `text` that fit in `max_bytes`. */
static inline struct str utf8_prefix(struct str text, size_t max_bytes)
{
	if (text.len > max_bytes)
		for (text.len = max_bytes; (text.data[text.len] & 0xc0) == 0x80;)
			text.len--;
	return text;
}

static inline struct str utf8_without_bom(struct str text)
{
	return str_after(text, str_starts_with(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
}

static inline bool utf16_is_pair(uint32_t first, uint32_t second)
{
	return (first & ~0x3ffu) == 0xd800 && (second & ~0x3ffu) == 0xdc00;
}

static inline uint32_t utf16_join(uint32_t first, uint32_t second)
{
	return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}
