#include "tests/fuzz/support/pipeline.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/read/readers.h"
#include "lib/read/stream.h"
#include "lib/redact/rule_redactor.h"
#include "tests/fuzz/support/sink.h"

/* Each costs as much as a whole run without. */
#define MAX_ROTATIONS 2

struct pipeline {
	const struct pipeline_options *options;
	struct catalog catalog;
	struct event_buffer event_buffer;
	struct read_context context;
	struct stream stream;
	struct counts counts;
	struct sink sink;
};

static void report(struct origin *origin, struct position position, const char *text)
{
	REQUIRE(strlen(text) > 0);
}

/* Swaps the reader for one that has only what it saved, as a restart does for a tailed log. */
static void restart_reader(struct stream *stream)
{
	const struct reader *reader = stream->reader;
	struct buffer saved = { 0 };

	if (stream->state && reader->save && reader->save(stream->state, &saved)) {
		reader->close(stream->state);
		stream_restore(stream, reader, buffer_str(&saved));
	}
	buffer_free(&saved);
}

/* The tail looks at a file's last chunk to set its clock. */
static void look_for_time(const struct reader *reader, struct chunk *chunk, size_t len)
{
	int64_t ns;
	bool is_last_line;

	memset((char *)chunk + offsetof(struct chunk, data) + len, 0, sizeof(chunk->after));
	if (reader && reader->latest_time)
		reader->latest_time((struct str){ chunk->data, len }, &ns, &is_last_line);
}

static void read_stream(struct pipeline *pipeline, struct str text)
{
	/* Shared, as in the daemon, so it holds stale text that a reader must not see. */
	static struct chunk chunk;
	const struct pipeline_options *options = pipeline->options;
	size_t chunk_bytes = options->chunk_bytes ? options->chunk_bytes : sizeof(chunk.data);
	size_t segment_bytes = text.len / (MAX_ROTATIONS + 1), unrotated_bytes = 0;

	for (size_t len; (len = MIN(text.len, chunk_bytes)); text = str_after(text, len)) {
		memcpy(chunk.data, text.data, len);
		if (len == text.len)
			look_for_time(pipeline->stream.reader, &chunk, len);
		if (stream_feed(&pipeline->stream, &chunk, len))
			break;
		if (options->mode & MODE_STALLING)
			stream_abandon_event(&pipeline->stream);
		if (options->mode & MODE_ROTATING && (unrotated_bytes += len) > segment_bytes) {
			sink_rotate(&pipeline->sink, &pipeline->event_buffer);
			restart_reader(&pipeline->stream);
			unrotated_bytes = 0;
		}
	}
	stream_finish(&pipeline->stream);
}

static void read_document(struct pipeline *pipeline, struct str text)
{
	struct origin *origin = &pipeline->stream.origin;
	struct document document;

	REQUIRE(document_open(&document, origin, memory_file(text).fd, text.len) == 0);
	origin_begin_chunk(origin);
	pipeline->stream.reader->read_document(&document);
	origin_end_chunk(origin);
	document_close(&document);
}

/* A saved file may be a document, which a stream never is. */
static const struct reader *choose_reader(const struct pipeline_options *options, struct str text)
{
	if (!(options->mode & MODE_GUESSED))
		return options->reader;
	if (options->mode & MODE_LIVE)
		return NULL;

	char *padded = must_alloc(text.len + 1 + JSON_PADDING_BYTES);
	const struct reader *reader =
		reader_of_document((struct str){ memcpy(padded, text.data, text.len), text.len });

	free(padded);
	return reader;
}

/* The origin has no path, so the libraries that a v8.log names are never opened. */
static void open_stream(struct pipeline *pipeline)
{
	bool live = pipeline->options->mode & MODE_LIVE,
	     cramped = pipeline->options->mode & MODE_CRAMPED;

	pipeline->catalog.max_text_bytes = !live ? 0 : cramped ? 16 : KiB;
	pipeline->context = (struct read_context){
		.event_buffer = &pipeline->event_buffer,
		.max_event_bytes = cramped ? KiB : 4 * MiB,
		.max_table_bytes = cramped ? 2 * KiB : 12 * MiB,
		.scratch_dir = live ? NULL : scratch_dir(),
		.live = live,
		.now_ns = SINK_NOW_NS,
		.monotonic_shift_ns = SINK_NOW_NS - 10000 * NS_PER_SECOND,
	};
	pipeline->stream.origin = (struct origin){ .context = &pipeline->context,
						   .source = "fuzz",
						   .name_scope = "fuzz",
						   .program = live ? "program" : NULL,
						   .default_pid = live ? 1 : ID_ABSENT,
						   .counts = &pipeline->counts,
						   .report = report };
	origin_open(&pipeline->stream.origin, "sender");
}

static void require_accounted_for(const struct counts *counts, uint64_t received)
{
	REQUIRE(counts->received == counts->written + counts_of_class(counts, CLASS_FILTERED) +
					    counts_of_class(counts, CLASS_REJECTED));
	/* Or counts_add() has made up for a backfill of what was never dropped. */
	REQUIRE(counts->received == received);
}

void pipeline_run(const struct pipeline_options *options, struct str text)
{
	const struct reader *reader = choose_reader(options, text);
	struct pipeline pipeline = { .options = options,
				     .event_buffer.catalog = &pipeline.catalog,
				     .stream.reader = reader,
				     .sink = { .rules = &options->config->rules,
					       .outputs = options->outputs,
					       .output_count = options->output_count,
					       .counts = &pipeline.counts } };
	struct rule_redactor rule_redactor;

	catalog_init(&pipeline.catalog);
	pipeline.catalog.redactor = rule_redactor_init(&rule_redactor, &options->config->redaction);
	open_stream(&pipeline);
	(reader && reader->read_document ? read_document : read_stream)(&pipeline, text);
	stream_close(&pipeline.stream);
	(options->mode & MODE_ROTATING ? sink_rotate : sink_convert)(&pipeline.sink,
								     &pipeline.event_buffer);
	require_accounted_for(&pipeline.counts, pipeline.stream.origin.received);
	sink_free(&pipeline.sink);
	read_context_free(&pipeline.context);
	event_buffer_free(&pipeline.event_buffer);
	catalog_free(&pipeline.catalog);
	rule_redactor_free(&rule_redactor);
}
