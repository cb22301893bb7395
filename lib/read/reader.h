/* lib/read/reader.h: what a format's reader provides. stream.c has the table of them. */
#pragma once

#include "lib/read/origin.h"

struct reader {
	const char *name;
	/* Judges the start of a stream: its first line, or all there is. */
	bool (*recognises)(struct str head);
	void *(*open)(struct origin *origin);
	/* Returns how much of `text` it has used; the rest comes again with more behind it.
	 * A NUL and JSON_PADDING_BYTES follow the text. The `last` text must all be used. */
	size_t (*read)(void *state, struct str text, bool last);
	/* Rejects the unfinished event that is `text`, which is not given again. */
	void (*abandon)(void *state, struct str text);
	void (*close)(void *state);
};

extern const struct reader chrome_reader;
