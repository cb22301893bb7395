/* lib/write/format.h: the table of output formats. */
#pragma once

#include "lib/base/outlet.h"
#include "lib/model/lane.h"
#include "lib/model/roster.h"

/* What a writer is given. The roster is settled, and all of it outlives the writer. */
struct writer_context {
	struct outlet *outlet;
	const struct roster *roster;
	const char *scratch_dir;
};

struct output_format {
	const char *name;
	const char *suffix;
	struct writer *(*open)(struct writer_context context);
};

/* Both return NULL if there is none. A further ".gz" is allowed after the suffix. */
const struct output_format *output_format_named(struct str name);
const struct output_format *output_format_of_path(const char *path);
/* Appends the names or the suffixes, for a message. */
void output_format_list(struct buffer *out, bool suffixes);

struct writer *perfetto_open(struct writer_context context);
struct writer *speedscope_open(struct writer_context context);

/* What viewers show for a slice or a function that has no name. */
#define UNNAMED_SLICE "(unnamed)"
#define UNNAMED_FUNCTION "(anonymous)"
