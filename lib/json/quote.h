/* lib/json/quote.h: writes text as a JSON string. */
#pragma once

#include "lib/base/buffer.h"

/* `text` is valid UTF-8. */
void json_append_quoted(struct buffer *out, struct str text);
