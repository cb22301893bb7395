/* lib/write/format.h: the table of output formats. */
#pragma once

#include "lib/base/out_stream.h"
#include "lib/model/lane.h"
#include "lib/model/track_table.h"

/* The inputs of a writer. The track table is final, and everything here outlives the writer. */
struct writer_context {
	struct out_stream *out_stream;
	const struct track_table *track_table;
	const char *scratch_dir;
	void *sink; /* for a writer that builds a report instead of a file */
};

/* Kinds of content that some formats cannot store. */
enum content {
	CONTENT_SLICES = 1 << 0,
	CONTENT_ASYNC = 1 << 1,
	CONTENT_SAMPLES = 1 << 2,
	CONTENT_INSTANTS = 1 << 3,
	CONTENT_COUNTERS = 1 << 4,
	CONTENT_ARGS = 1 << 5,
	CONTENT_FLOWS = 1 << 6,
	CONTENT_UNITS = 1 << 7,
	CONTENT_RESOURCES = 1 << 8, /* and scopes, of spans */
	CONTENT_KIND_COUNT = 9,
	CONTENT_SLICES_ALONE =
		1 << CONTENT_KIND_COUNT, /* the format keeps slices only if there are no samples */
};

ALWAYS_INLINE unsigned content_of(const struct track_table *track_table, const struct event *event)
{
	/* A sample of a heap profile has no length, and takes its unit along. */
	if (unlikely(event->kind == EVENT_SAMPLE))
		return CONTENT_SAMPLES |
		       (track_table->threads[event->thread].unit >= UNIT_COUNT && event->dur_ns
				? CONTENT_UNITS
				: 0);
	if (unlikely(event->kind >= EVENT_COUNTER))
		return event->kind == EVENT_COUNTER ? CONTENT_COUNTERS : 0;
	return (event->kind != EVENT_SLICE    ? CONTENT_INSTANTS
		: event->flags & EVENT_HAS_ID ? CONTENT_ASYNC
					      : CONTENT_SLICES) |
	       (event->args_bytes ? CONTENT_ARGS : 0u) |
	       (event_flows(event).len ? CONTENT_FLOWS : 0u) |
	       (unlikely(span_context_of(event)) &&
				event_field_find_text(event_fields(event), EVENT_FIELD_RESOURCE)
			? CONTENT_RESOURCES
			: 0u);
}

struct output_format {
	const char *name;
	const char *suffix;
	struct writer *(*open)(struct writer_context context);
	unsigned keeps;
	unsigned max_depth; /* 0 for LANE_MAX_DEPTH; a higher limit applies only if written alone */
};

/* Both return NULL if there is no such format. The suffix may be followed by ".gz". */
const struct output_format *output_format_named(struct str name);
const struct output_format *output_format_of_path(const char *path);
/* Appends the names or the suffixes, for an error message. */
void output_format_list(struct buffer *out, bool suffixes);

/* The kinds of content that the format keeps, for a recording with `contents`. */
unsigned output_format_keeps(const struct output_format *format, unsigned contents);
/* Appends a list such as "instants, args and arrows". */
void content_list(struct buffer *out, unsigned contents);

struct writer *chrome_json_open(struct writer_context context);
struct writer *folded_open(struct writer_context context);
struct writer *gecko_open(struct writer_context context);
struct writer *ndjson_open(struct writer_context context);
struct writer *otlp_json_open(struct writer_context context);
struct writer *otlp_protobuf_open(struct writer_context context);
struct writer *perfetto_open(struct writer_context context);
struct writer *pprof_open(struct writer_context context);
struct writer *speedscope_open(struct writer_context context);

/* What viewers show for a slice or a function that has no name. */
#define UNNAMED_SLICE "(unnamed)"
#define UNNAMED_FUNCTION "(anonymous)"
