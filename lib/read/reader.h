/* lib/read/reader.h: what a format's reader provides. readers.c has the table of them.
 *
 * A reader takes either a stream, from any source, or a whole saved document. */
#pragma once

#include "lib/read/document.h"

#define READER_ABANDONED "the event stalled half sent while memory for unfinished events ran out"

struct reader {
	const char *name;
	/* May be NULL. What an input that gave no event is, if that is not just an empty trace. */
	const char *without_events;
	/* Both may be NULL. The first judges the start of a stream: its first line, or all there
	 * is. The second judges one member of a saved JSON object, and may scan into its value. */
	bool (*recognises)(struct str head);
	bool (*recognises_member)(struct str key, struct json_scanner *value);
	/* May be NULL. Judges the start of a saved file that is not JSON. */
	bool (*recognises_file)(struct str head);

	void (*read_document)(struct document *document);

	void *(*open)(struct origin *origin);
	/* Returns how much of `text` it has used; the rest comes again with more behind it.
	 * A NUL and JSON_PADDING_BYTES follow the text. The `last` text must all be used. */
	size_t (*read)(void *state, struct str text, bool last);
	/* Rejects the unfinished event that is `text`, which is not given again. */
	void (*abandon)(void *state, struct str text);
	void (*close)(void *state);

	/* For tailing; both may be NULL. The first gives the current line if a fresh reader could
	 * go on from here, and else 0. The second is for a format whose clock starts with the
	 * stream: it finds the last time in a piece of it. */
	uint64_t (*resting_line)(const void *state);
	bool (*latest_time)(struct str text, int64_t *ns, bool *is_last_line);
	/* May be NULL. What a fresh reader needs in place of the text used so far; false if not
	 * now. */
	bool (*save)(const void *state, struct buffer *out);
	void (*restore)(void *state, struct str saved);
};

extern const struct reader chrome_reader, v8_log_reader, cpuprofile_reader, firefox_reader,
	speedscope_reader, perfetto_reader, kuitrace_reader, folded_reader;
