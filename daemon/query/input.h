/* daemon/query/input.h: reads one saved trace, of any format, into a loader's event buffer. */
#pragma once

#include "daemon/query/loader.h"

/* "-" is standard input. Logs and returns false if the file as a whole is of no use. */
bool input_load(struct loader *loader, const char *path);
