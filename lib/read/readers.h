/* lib/read/readers.h: the table of input formats, and how one is told by its content. */
#pragma once

#include "lib/read/reader.h"

/* NULL if there is none of that name. */
const struct reader *reader_named(const char *name);
/* Appends the names, for a message. */
void reader_list(struct buffer *out);
/* Judges a stream by its first line, or all there is. Never NULL. */
const struct reader *reader_of_stream(struct str head);
/* Judges a saved file by its start, which is padded as for the scanner. NULL if it is a stream. */
const struct reader *reader_of_document(struct str head);
