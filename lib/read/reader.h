/* lib/read/reader.h: what a format's reader provides. readers.c has the table of them.
 *
 * A reader takes a stream from any source, a whole saved document, or both. */
#pragma once

#include "lib/read/document.h"

#define READER_ABANDONED "the event stalled half sent while memory for unfinished events ran out"

struct reader {
	const char *name;
	/* May be NULL. Describes an input that gave no events, if that is not just an empty
	 * trace. */
	const char *without_events;
	/* Both may be NULL. recognises() tests the start of a stream: its first line, or all there
	 * is. recognises_member() tests one member of a saved JSON object, and may scan into its
	 * value. */
	bool (*recognises)(struct str head);
	bool (*recognises_member)(struct str key, struct json_scanner *value);
	/* May be NULL. Tests the start of a saved file that is not JSON. */
	bool (*recognises_file)(struct str head);

	void (*read_document)(struct document *document);

	void *(*open)(struct origin *origin);
	/* Returns how many bytes of `text` were consumed; the rest is passed again with more
	 * appended. A NUL and JSON_PADDING_BYTES follow the text. If `last`, all of it must be
	 * consumed. */
	size_t (*read)(void *state, struct str text, bool last);
	/* Rejects the unfinished event in `text`, which is not passed again. */
	void (*abandon)(void *state, struct str text);
	void (*close)(void *state);

	/* For tailing; both may be NULL. resting_line() returns the current line if a new reader
	 * could resume here, and otherwise 0. latest_time() finds the last time in a part of the
	 * stream, for formats whose clock starts with the stream. */
	uint64_t (*resting_line)(const void *state);
	bool (*latest_time)(struct str text, int64_t *ns, bool *is_last_line);
	/* May be NULL. Saves the state that a new reader needs to resume without the text consumed
	 * so far. False if it cannot be saved at this point. */
	bool (*save)(const void *state, struct buffer *out);
	void (*restore)(void *state, struct str saved);
};

extern const struct reader chrome_reader, v8_log_reader, otlp_reader, cpuprofile_reader,
	firefox_reader, speedscope_reader, perfetto_reader, kuitrace_reader, jaeger_reader,
	zipkin_reader, pprof_reader, perf_reader, heapprofile_reader, folded_reader;
