/* lib/read/document.h: a whole saved file, for a reader whose tables may follow their uses.
 *
 * It is mapped, not loaded. A reader reports its progress, and the pages it has
 * passed are given back, so memory does not grow with the file. */
#pragma once

#include "lib/json/scanner.h"
#include "lib/read/origin.h"

#define DOCUMENT_RESIDENT_BYTES (2 * MiB)

struct document {
	struct origin *origin;
	struct str text; /* followed by a NUL and JSON_PADDING_BYTES */
	size_t mapped_bytes;
	const char *released_at;
};

/* Maps `size` bytes of `fd`. Returns 0 or a negative errno. */
int document_open(struct document *document, struct origin *origin, int fd, size_t size);
void document_close(struct document *document);
struct json_scanner document_scan(const struct document *document);
void document_release(struct document *document, const char *at);
/* Takes any value. Returns how many items or members it has. `document` may be NULL. */
size_t document_skip(struct document *document, struct json_scanner *scanner);
/* Rejects the document for the scanner's error, else for `problem` if there is one. True if
 * neither. */
bool document_check(struct document *document, const struct json_scanner *scanner,
		    const char *problem);

/* Call with the place of one cursor, however many move in step. `document` may be NULL. */
ALWAYS_INLINE void document_progress(struct document *document, const char *at)
{
	if (document && unlikely((size_t)(at - document->released_at) > DOCUMENT_RESIDENT_BYTES))
		document_release(document, at);
}
