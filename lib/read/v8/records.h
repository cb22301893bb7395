/* lib/read/v8/records.h: the table of v8.log's records, and the small ones among them. */
#pragma once

#include "lib/read/v8/log.h"

/* Reads one record of any kind. False if it is malformed. */
bool v8_read_record(struct v8_log *log, struct str line);
/* Whether the line starts with a kind of record that V8 writes. */
bool v8_is_record(struct str line);
/* Whether only the start of such a line is of any use. */
bool v8_is_bulk_record(struct str line);
/* The time of a record that has one. */
bool v8_record_time(struct str line, int64_t *ns);
