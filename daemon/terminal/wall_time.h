/* daemon/terminal/wall_time.h: times of day as people write and read them, in their time zone. */
#pragma once

#include "lib/base/units.h"

/* Reads "03:12", "03:12:05.250", "2027-01-02 03:12" or "2027-01-02T03:12:05Z", with any zone. One
 * without a date is the last such time that is not after `latest_ns`. */
bool wall_time_parse(const char *text, int64_t latest_ns, int64_t *ns);
/* "2027-01-02 03:12:05.250" */
struct quantity_text wall_time_format(int64_t ns);
