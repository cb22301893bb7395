/* lib/read/v8/code_records.h: reads the records of a v8.log that tell which code is where. */
#pragma once

#include "lib/read/v8/log.h"

/* Whether a code-creation record lacks its end, so that its name must go on in the next line. */
bool v8_code_creation_is_open(struct str fields);
bool v8_read_code_creation(struct v8_log *log, struct str fields);
bool v8_read_source_info(struct v8_log *log, struct str fields);
bool v8_read_script_source(struct v8_log *log, struct str fields);
