/* lib/read/readers.h: the table of input formats, and their detection by content. */
#pragma once

#include "lib/read/reader.h"

/* NULL if there is none of that name. */
const struct reader *reader_named(const char *name);
/* Appends the format names, for an error message. */
void reader_list(struct buffer *out);
/* Detects a stream's format from its first line, or from as much as there is. Never NULL. */
const struct reader *reader_of_stream(struct str head);
/* Detects a document's format from its start, which is padded for the JSON scanner. NULL if the
 * file is to be read as a stream. */
const struct reader *reader_of_document(struct str head);
