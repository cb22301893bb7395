/* lib/base/percent.h: the %XX escapes of URLs. */
#pragma once

#include "lib/base/decimal.h"

/* Takes one byte, or the escape that stands for one, off the front of a text that is not empty. */
static inline unsigned char percent_take_byte(struct str *text)
{
	const char *at = text->data;
	bool is_escape =
		*at == '%' && text->len >= 3 && hex_digit(at[1]) >= 0 && hex_digit(at[2]) >= 0;

	*text = str_after(*text, is_escape ? 3 : 1);
	return (unsigned char)(is_escape ? hex_digit(at[1]) * 16 + hex_digit(at[2]) : *at);
}
