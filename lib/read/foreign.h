/* lib/read/foreign.h: knows input that no reader takes, and says what it is instead. */
#pragma once

#include "lib/base/str.h"

/* Both return NULL if it may be a trace. The first judges the first line of a stream, and the
 * second the start of a saved file, which is padded as for the scanner. */
const char *foreign_format(struct str head);
const char *foreign_file(struct str head);
