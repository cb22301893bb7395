#include "daemon/cli/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"
#include "lib/read/input_file.h"
#include "lib/read/v8/log_name.h"

#define MAX_REPORTS 20
#define PROGRESS_EVERY_NS (200 * NS_PER_MS)

#define STDIN_NAME "stdin"

/* The file being read. */
struct input {
	int fd;
	struct stat status;
	struct input_file file;
	struct stream stream;
	struct buffer source;
	struct v8_log_name log_name;
};

/* A begin or an end is judged later, as its slice. */
static void sift(struct sieve *sieve, struct buffer *events)
{
	size_t kept = 0;

	for (size_t at = 0, size; at < events->len; at += size) {
		const struct event *event = (const struct event *)(events->data + at);

		size = event->size;
		if (event->kind == EVENT_BEGIN || event->kind == EVENT_END ||
		    sieve->passes(sieve, event)) {
			memmove(events->data + kept, event, size);
			kept += size;
		}
	}
	events->len = kept;
}

static void drain_batch(struct batch *batch)
{
	struct loader *loader = CONTAINER_OF(batch, struct loader, batch);

	if (loader->sieve)
		sift(loader->sieve, &batch->events);
	timeline_add(loader->timeline, buffer_str(&batch->events));
	buffer_reset(&batch->events, 4 * BATCH_FULL_BYTES);
}

struct timeline_options loader_timeline_options(struct loader *loader)
{
	return (struct timeline_options){ .catalog = &loader->catalog,
					  .tally = &loader->tally,
					  .memory_bytes = LOADER_SORT_BYTES,
					  .scratch_dir = loader->scratch_dir };
}

void loader_init(struct loader *loader)
{
	const char *scratch_dir = getenv("TMPDIR");

	/* /tmp is often memory, which is what the scratch files are there to spare. */
	*loader = (struct loader){ .scratch_dir =
					   scratch_dir && *scratch_dir ? scratch_dir : "/var/tmp" };
	catalog_init(&loader->catalog);

	struct timeline_options timeline = loader_timeline_options(loader);

	loader->timeline = timeline_new(&timeline);
	loader->batch = (struct batch){ .catalog = &loader->catalog, .drain = drain_batch };
	loader->reading = (struct read_context){ .batch = &loader->batch,
						 .max_event_bytes = LOADER_MAX_EVENT_BYTES,
						 .max_table_bytes = SIZE_MAX / 2,
						 .max_symbol_bytes = SIZE_MAX / 2,
						 .scratch_dir = loader->scratch_dir };
	loader->chunk = must_alloc(sizeof(*loader->chunk));
	loader->on_terminal = isatty(STDERR_FILENO);
	loader->progress_due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_EVERY_NS;
}

void loader_show_progress(struct loader *loader, const char *text)
{
	if (loader->progress_shown ||
	    (text && loader->on_terminal && clock_ns(CLOCK_MONOTONIC) >= loader->progress_due_ns)) {
		fprintf(stderr, "\r\x1b[K%s", text ? text : "");
		loader->progress_shown = text != NULL;
		loader->progress_due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_EVERY_NS;
	}
}

static void show_reading(struct loader *loader, const struct input *input)
{
	if (!loader->on_terminal || clock_ns(CLOCK_MONOTONIC) < loader->progress_due_ns)
		return;

	uint64_t done = input_file_offset(&input->file), size = (uint64_t)input->status.st_size;
	struct buffer text = { 0 };

	buffer_format(&text, "reading");
	if (loader->file_total > 1)
		buffer_format(&text, " file %u of %zu", loader->file_count, loader->file_total);
	buffer_format(&text, ": %s", format_size(done).text);
	if (size)
		buffer_format(&text, " of %s (%u%%)", format_size(size).text,
			      (unsigned)(100 * done / size));
	loader_show_progress(loader, text.data);
	buffer_free(&text);
}

static void report(struct origin *origin, struct position position, const char *text)
{
	struct loader *loader = CONTAINER_OF(origin->context, struct loader, reading);

	if (loader->report_count++ >= MAX_REPORTS)
		return;
	loader_show_progress(loader, NULL);
	log_warning("%s%s: %s", origin->path ? origin->path : STDIN_NAME,
		    position_text(position).text, text);
}

static ssize_t read_chunk(struct loader *loader, struct input *input)
{
	ssize_t len =
		input_file_read(&input->file, loader->chunk->data, sizeof(loader->chunk->data));

	show_reading(loader, input);
	return len;
}

/* `len` bytes are in the chunk already, here and below. Returns the last read's result. */
static ssize_t read_stream(struct loader *loader, struct input *input, ssize_t len)
{
	while (len > 0 && stream_feed(&input->stream, loader->chunk, (size_t)len) == 0)
		len = read_chunk(loader, input);
	return len;
}

/* A document is read more than once, so one that is packed or piped goes to a scratch file. */
static ssize_t read_document(struct loader *loader, struct input *input, ssize_t len)
{
	bool in_place = S_ISREG(input->status.st_mode) && input->stream.origin.path &&
			input_file_is_plain(&input->file);
	int fd = in_place ? input->fd : file_open_scratch(loader->scratch_dir), err = MIN(fd, 0);
	size_t size = in_place ? (size_t)input->status.st_size : 0;
	struct document document;

	for (; !in_place && !err && len > 0; len = read_chunk(loader, input)) {
		err = file_write(fd, loader->chunk->data, (size_t)len);
		size += (size_t)len;
	}
	if (!err && !(err = document_open(&document, &input->stream.origin, fd, size))) {
		origin_begin_chunk(document.origin);
		input->stream.reader->read_document(&document);
		document_close(&document);
	}
	if (!in_place && fd >= 0)
		close(fd);
	input->stream.reader = NULL;
	if (err)
		input->file.error = strerror(-err);
	return err ? -1 : len;
}

/* Returns NULL, or why the file as a whole is of no use. */
static const char *read_input(struct loader *loader, struct input *input)
{
	struct stream *stream = &input->stream;
	struct origin *origin = &stream->origin;
	ssize_t len = read_chunk(loader, input);

	if (len > 0 && !stream->reader) {
		memset(loader->chunk->data + len, 0, sizeof(loader->chunk->after));
		stream->reader =
			reader_of_document((struct str){ loader->chunk->data, (size_t)len });
	}
	len = (stream->reader && stream->reader->read_document ? read_document
							       : read_stream)(loader, input, len);
	if (len < 0 && !origin->received)
		return input->file.error;
	if (len < 0 || input->file.cut_short) {
		origin_begin_chunk(origin);
		origin_reject(origin, REASON_CUT_SHORT, (struct position){ 0 },
			      len < 0 ? input->file.error : "the gzip data is cut short");
	}
	stream_finish(stream);
	return origin->rejected && origin->rejected == origin->received ? "it holds no valid event"
									: NULL;
}

/* Each file is a sender, except that the logs of one Node process's isolates are one. */
static void open_origin(struct loader *loader, struct input *input, const char *path, bool is_stdin)
{
	char *real = is_stdin ? NULL : realpath(path, NULL);

	input->log_name = v8_log_name(path);
	utf8_append_repaired(&input->source, str_of(basename(path)));
	buffer_append(&input->source, "", 1);
	input->stream.origin = (struct origin){
		.context = &loader->reading,
		.source = input->source.data,
		.name_scope = "file",
		.path = is_stdin ? NULL : path,
		.recorded_ns = timespec_ns(input->status.st_mtim),
		.worker = *input->log_name.worker ? input->log_name.worker : NULL,
		.default_pid = input->log_name.pid ? input->log_name.pid : ID_ABSENT,
		.counts = ledger_row(&loader->ledger, str_of(input->source.data)),
		.report = report,
	};

	bool of_process = real && input->log_name.pid;
	char *sender = must_format(
		"%s:%llx", of_process ? "dir" : "file",
		(unsigned long long)(of_process ? hash_str(str_between(real, strrchr(real, '/')), 0)
						: loader->file_count));

	origin_open(&input->stream.origin, sender);
	free(sender);
	free(real);
}

static bool load_file(struct loader *loader, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	struct input input = { .fd = is_stdin ? dup(STDIN_FILENO)
					      : open(path, O_RDONLY | O_CLOEXEC),
			       .stream.reader = loader->reader };

	if (is_stdin)
		path = STDIN_NAME;
	if (input.fd < 0 || fstat(input.fd, &input.status) < 0) {
		log_error("cannot read %s: %s", path, strerror(errno));
		return false;
	}
	loader->file_count++;
	open_origin(loader, &input, path, is_stdin);
	input_file_open(&input.file, input.fd);

	const char *problem = read_input(loader, &input);

	if (problem || !input.stream.origin.received)
		loader_show_progress(loader, NULL);
	if (problem)
		log_error("cannot read %s: %s", path, problem);
	else if (!input.stream.origin.received && !loader->allows_empty)
		log_warning("%s holds no events", path);
	input_file_close(&input.file);
	stream_close(&input.stream);
	buffer_free(&input.source);
	return !problem;
}

void loader_log_scratch_failure(struct loader *loader, int err)
{
	loader_show_progress(loader, NULL);
	log_error("cannot use scratch files in %s: %s; set TMPDIR to a directory with room",
		  loader->scratch_dir, strerror(-err));
}

static bool load_directory(struct loader *loader, const char *dir)
{
	struct finished_files files;
	int err = finished_files_list(dir, &files);
	bool loaded = !err && files.count;

	if (err)
		log_error("cannot read %s: %s", dir, strerror(-err));
	else if (!files.count)
		log_error(
			"%s holds no file of the daemon's; name the files to read, or first merge them with 'traced convert %s/*.json -o all.pftrace'",
			dir, dir);
	loader->file_total += files.count - 1;
	for (size_t i = 0; i < files.count && loaded; i++)
		loaded = load_file(loader, files.items[i].path);
	finished_files_free(&files);
	return loaded;
}

bool loader_export(struct loader *loader, struct filtering *filtering, struct export_route *route)
{
	struct export_options export = { .catalog = &loader->catalog,
					 .tally = &loader->tally,
					 .memory_bytes = LOADER_SORT_BYTES / 4,
					 .scratch_dir = loader->scratch_dir,
					 .sieve = loader->sieve,
					 .mode = 0666,
					 .write_empty = true };

	if (!filtering_apply(filtering, &export, route))
		return false;
	loader_show_progress(loader, "writing");

	int err = export_timeline(loader->timeline, route, 1, &export);

	loader_show_progress(loader, NULL);
	if (err)
		loader_log_scratch_failure(loader, err);
	return !err;
}

void loader_log_reasons(struct loader *loader)
{
	loader_show_progress(loader, NULL);
	ledger_add_tally(&loader->ledger, &loader->tally, &loader->catalog);
	ledger_log_reasons(&loader->ledger);
}

bool loader_load(struct loader *loader, char *const *paths, size_t count)
{
	struct stat status;

	loader->file_total = count;
	for (size_t i = 0; i < count; i++)
		if (!(stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode)
			      ? load_directory
			      : load_file)(loader, paths[i]))
			return false;
	drain_batch(&loader->batch);
	loader_show_progress(loader, "sorting");

	int err = timeline_close(loader->timeline);

	if (err)
		loader_log_scratch_failure(loader, err);
	return !err;
}

void loader_free(struct loader *loader)
{
	timeline_free(loader->timeline);
	read_context_free(&loader->reading);
	batch_free(&loader->batch);
	ledger_free(&loader->ledger);
	tally_free(&loader->tally);
	catalog_free(&loader->catalog);
	free(loader->chunk);
}
