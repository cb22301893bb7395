/* lib/read/foreign.h: identifies unsupported input formats, for the error message. */
#pragma once

#include "lib/base/str.h"

/* Both return NULL if the input may be a trace. foreign_format() takes the first line of a stream.
 * foreign_file() takes the start of a saved file, padded for the JSON scanner. */
const char *foreign_format(struct str head);
const char *foreign_file(struct str head);
