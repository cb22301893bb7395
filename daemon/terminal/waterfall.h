/* daemon/terminal/waterfall.h: draws an explained request's spans as text, one bar each. */
#pragma once

#include "lib/explain/request.h"

/* Repeated calls share a row, and if there are still too many the shortest are left out. */
void append_waterfall(struct buffer *out, const struct request *request);
