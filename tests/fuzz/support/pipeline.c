#include "tests/fuzz/support/pipeline.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/pipeline/export.h"
#include "lib/read/readers.h"
#include "lib/read/stream.h"
#include "lib/redact/redactor.h"

#define SORT_BYTES (256 * KiB)
/* Each costs as much as a whole run without. */
#define MAX_ROTATIONS 2

struct pipeline {
	const struct pipeline_options *options;
	struct catalog catalog;
	struct batch batch;
	struct read_context context;
	struct stream stream;
	struct counts counts;
};

static const char *scratch_dir(void)
{
	const char *dir = getenv("TMPDIR");

	return dir && *dir ? dir : P_tmpdir;
}

static void report(struct origin *origin, struct position position, const char *text)
{
	REQUIRE(strlen(text) > 0);
}

static void export(struct pipeline *pipeline, struct timeline *timeline, struct tally *tally)
{
	const struct output_config *outputs = pipeline->options->outputs;
	size_t count = pipeline->options->output_count;
	int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct export_file files[] = {
		{ .format = output_format_named(STR("perfetto")), .fd = fd },
		{ .format = output_format_named(STR("speedscope")), .fd = fd },
	};
	struct export_route routes[CONFIG_MAX_OUTPUTS];
	struct export_options options = { .catalog = &pipeline->catalog,
					  .tally = tally,
					  .rules = &pipeline->options->config->rules,
					  .memory_bytes = SORT_BYTES,
					  .scratch_dir = scratch_dir() };

	for (size_t i = 0; i < count; i++)
		routes[i] = (struct export_route){ .files = files,
						   .file_count = COUNT_OF(files),
						   .rules = &outputs[i].rules };
	REQUIRE(export_timeline(timeline, routes, count, &options) == 0);
	for (size_t i = 0; i < count; i++) {
		REQUIRE(routes[i].error == 0);
		buffer_free(&routes[i].to_save);
	}
	close(fd);
}

/* Writes all that has been read, and starts on a new catalog. */
static void rotate(struct pipeline *pipeline)
{
	struct counts *counts = &pipeline->counts;
	struct tally tally = { 0 };
	struct timeline *timeline =
		timeline_new(&(struct timeline_options){ .catalog = &pipeline->catalog,
							 .tally = &tally,
							 .memory_bytes = SORT_BYTES,
							 .scratch_dir = scratch_dir() });

	timeline_add(timeline, buffer_str(&pipeline->batch.events));
	REQUIRE(timeline_close(timeline) == 0);
	export(pipeline, timeline, &tally);
	for (size_t i = 0; i < tally.count; i++)
		counts_add(counts, &tally.rows[i].counts);
	REQUIRE(counts->received == counts->written + counts_of_class(counts, CLASS_FILTERED) +
					    counts_of_class(counts, CLASS_REJECTED));
	timeline_free(timeline);
	tally_free(&tally);
	pipeline->batch.events.len = 0;
	catalog_reset(&pipeline->catalog);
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
			rotate(pipeline);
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
		.batch = &pipeline->batch,
		.max_event_bytes = cramped ? KiB : 4 * MiB,
		.max_table_bytes = cramped ? 2 * KiB : 12 * MiB,
		.scratch_dir = live ? NULL : scratch_dir(),
		.live = live,
		.now_ns = 1700000000 * NS_PER_SECOND,
		.monotonic_shift_ns = 1699990000 * NS_PER_SECOND,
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

void pipeline_run(const struct pipeline_options *options, struct str text)
{
	const struct reader *reader = choose_reader(options, text);
	struct pipeline pipeline = { .options = options,
				     .batch.catalog = &pipeline.catalog,
				     .stream.reader = reader };
	struct redactor redactor;

	catalog_init(&pipeline.catalog);
	pipeline.catalog.screen = redactor_init(&redactor, &options->config->redaction);
	open_stream(&pipeline);
	(reader && reader->read_document ? read_document : read_stream)(&pipeline, text);
	stream_close(&pipeline.stream);
	rotate(&pipeline);
	read_context_free(&pipeline.context);
	batch_free(&pipeline.batch);
	catalog_free(&pipeline.catalog);
	redactor_free(&redactor);
}
