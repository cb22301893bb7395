/* lib/json/quote.h: writes text and numbers as JSON. */
#pragma once

#include "lib/base/buffer.h"

/* `text` is valid UTF-8. */
void json_append_quoted(struct buffer *out, struct str text);
/* With as few digits as give it back. NaN and the infinities are spelled as the scanner
 * reads them. */
void json_append_double(struct buffer *out, double value);
/* Appends `number` / 10^`decimals`, where that is 0, 3 or 6. */
void json_append_scaled(struct buffer *out, int64_t number, int decimals);
