/* lib/read/foreign.h: knows streams that are plainly not traces. */
#pragma once

#include "lib/base/str.h"

/* Says what `head`, the start of a stream, is instead; NULL if it may be a trace. */
const char *foreign_format(struct str head);
