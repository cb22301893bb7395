/* lib/read/document.h: a whole saved file, for formats in which a table may come after its uses.
 *
 * The file is mapped. A reader reports its progress, and the pages that it has passed are released,
 * so memory does not grow with the file. */
#pragma once

#include "lib/json/lenient.h"
#include "lib/read/origin.h"

#define DOCUMENT_RESIDENT_BYTES (2 * MiB)

struct document {
	struct origin *origin;
	struct str text;     /* followed by a NUL and JSON_PADDING_BYTES */
	size_t mapped_bytes; /* 0 for a document inside another's string */
	const char *released_at;
	/* skip arrays without validating; for a reader that validates them separately */
	bool skims;
};

/* Maps `size` bytes of `fd`. Returns 0 or a negative errno. */
int document_open(struct document *document, struct origin *origin, int fd, size_t size);
void document_close(struct document *document);
struct json_scanner document_scan(const struct document *document);
/* In all of these `at` is where a value starts, or NULL for one that is missing. */
struct json_scanner document_scan_at(const struct document *document, const char *at);
/* Both take an object. For each of `keys`, which end with NULL, they store in `found` where its
 * value starts. Null values are skipped. */
void document_find(struct document *document, struct json_scanner *scanner, const char *const *keys,
		   const char **found);
void document_find_at(struct document *document, const char *at, const char *const *keys,
		      const char **found);
/* Valid until the event buffer's scratch is used again. */
struct str document_text_at(const struct document *document, const char *at);
int64_t document_integer_at(const struct document *document, const char *at, int64_t otherwise);
/* The number times 10^`scale`. False if there is none in range. */
bool document_scaled_at(const struct document *document, const char *at, int scale,
			int64_t *scaled);
void document_release(struct document *document, const char *at);
/* json_skip_with(), releasing the pages that it passes. Returns the number of items of an array,
 * or 0 if `skims` is set. `document` may be NULL. */
size_t document_skip(struct document *document, struct json_scanner *scanner);
/* For a binary format: rejects one event, and names the byte where it starts. */
void document_reject_at(struct document *document, enum reason reason, const char *at,
			const char *cause);
/* Rejects the document if the scanner has an error or `problem` is not NULL. Returns true if it is
 * not rejected. */
bool document_check(struct document *document, const struct json_scanner *scanner,
		    const char *problem);

/* Releases pages as `at` advances. A reader with several cursors passes only one of them.
 * `document` may be NULL. */
ALWAYS_INLINE void document_progress(struct document *document, const char *at)
{
	if (document && unlikely((size_t)(at - document->released_at) > DOCUMENT_RESIDENT_BYTES))
		document_release(document, at);
}
