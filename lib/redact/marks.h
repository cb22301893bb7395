/* lib/redact/marks.h: finds the bytes at which a secret may be announced, many at a time. */
#pragma once

#include "lib/base/bytes16.h"
#include "lib/base/str.h"

/* A bit for each mark among 16 bytes: a separator, a quote, an escape, an option's dash, the slash
 * of
 * "</" or the space of "Bearer ". The "::" of C++ is none. It reads one more byte on each side. */
ALWAYS_INLINE uint64_t candidates_at(const char *at)
{
	bytes16 before = load_bytes16(at - 1), here = load_bytes16(at),
		after = load_bytes16(at + 1);

	return bytes16_bits((bytes16)((here == '=') | (here == '"') | (here == '%') |
				      (here == '\'') | (here == ';') | (here == '\\') |
				      ((here == ':') & ~((before == ':') | (after == ':'))) |
				      ((here == '-') & ((before == ' ') | (after == '-'))) |
				      ((here == '/') & (before == '<')) |
				      ((here == ' ') & ((before | 0x20) == 'r'))));
}

/* False for most texts, which then need not be searched. */
bool may_hold_secrets(struct str text);
