#include "lib/scan/file_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/read/foreign.h"
#include "lib/read/input_file.h"
#include "lib/read/readers.h"
#include "lib/read/v8/log_name.h"
#include "lib/write/format.h"

/* A file's events may be far larger than a socket's, since it has the memory to itself. */
#define MAX_EVENT_BYTES (256 * MiB)
#define STDIN_NAME "stdin"

/* The file being read. */
struct input {
	int fd;
	struct stat status;
	struct input_file file;
	struct stream stream;
	struct buffer source;
	struct v8_log_name log_name;
	const struct reader *reader; /* that has read it */
	unsigned contents;
	bool has_ends; /* of slices */
	int scan_err;  /* a reader cannot be stopped in the middle of a chunk */
};

/* Only what takes time counts as a slice or a sample, since a flame graph shows nothing else. */
static unsigned content_read(const struct event *event)
{
	bool lasts = event->kind == EVENT_BEGIN || event->dur_ns || event->flags & EVENT_UNFINISHED;

	switch (event->kind) {
	case EVENT_SLICE:
	case EVENT_BEGIN:
		return !lasts                  ? CONTENT_INSTANTS
		       : event_is_async(event) ? CONTENT_ASYNC
					       : CONTENT_SLICES;
	case EVENT_SAMPLE:
		return CONTENT_SAMPLES;
	case EVENT_COUNTER:
		return CONTENT_COUNTERS;
	case EVENT_END:
		return event->flags & EVENT_UNFINISHED ? CONTENT_INSTANTS : 0;
	case EVENT_PROPERTY:
	case EVENT_LOSS:
		return 0;
	default:
		return event_is_flow(event) ? CONTENT_FLOWS : CONTENT_INSTANTS;
	}
}

/* Every format has a place for slices or samples, so the first of those ends the search. */
static void note_contents(struct input *input, struct str events)
{
	unsigned contents = input->contents;

	EACH_EVENT(event, events) {
		if (event->flags & EVENT_HAS_ID && contents & CONTENT_ASYNC)
			continue;
		if (contents & (CONTENT_SLICES | CONTENT_SAMPLES))
			break;
		contents |= content_read(event);
		input->has_ends |= event->kind == EVENT_END;
	}
	input->contents = contents;
}

int file_scan_flush(struct file_scan *files)
{
	struct buffer *events = &files->event_buffer.events;
	int err = scan_offer(&files->pass,
			     &(struct scan_batch){ .catalog = files->event_buffer.catalog,
						   .events = buffer_str(events) });

	buffer_reset(events, 4 * EVENT_BUFFER_FULL_BYTES);
	return err;
}

static void drain(struct event_buffer *event_buffer)
{
	struct file_scan *files = CONTAINER_OF(event_buffer, struct file_scan, event_buffer);
	struct input *input = files->input;

	note_contents(input, buffer_str(&event_buffer->events));
	if (!input->scan_err)
		input->scan_err = file_scan_flush(files);
	event_buffer->events.len = 0;
}

static void report(struct origin *origin, struct position position, const char *text)
{
	struct file_scan *files = CONTAINER_OF(origin->context, struct file_scan, reading);

	if (files->ops)
		files->ops->report(files, origin->path ? origin->path : STDIN_NAME, position, text);
}

static ssize_t read_chunk(struct file_scan *files, struct input *input)
{
	ssize_t len = input_file_read(&input->file, files->chunk->data, sizeof(files->chunk->data));

	if (files->ops)
		files->ops->progress(files, input_file_offset(&input->file),
				     (uint64_t)input->status.st_size);
	return len;
}

/* `len` bytes are in the chunk already, here and below. Returns the last read's result. */
static ssize_t read_stream(struct file_scan *files, struct input *input, ssize_t len)
{
	while (len > 0 && !input->scan_err &&
	       stream_feed(&input->stream, files->chunk, (size_t)len) == 0)
		len = read_chunk(files, input);
	return len;
}

/* A document is read more than once, so one that is compressed or piped goes to a scratch file. */
static ssize_t read_document(struct file_scan *files, struct input *input, ssize_t len)
{
	bool in_place = S_ISREG(input->status.st_mode) && input->stream.origin.path &&
			input_file_is_uncompressed(&input->file);
	int fd = in_place ? input->fd : file_open_scratch(files->reading.scratch_dir),
	    err = MIN(fd, 0);
	size_t size = in_place ? (size_t)input->status.st_size : 0;
	struct document document;

	for (; !in_place && !err && len > 0; len = read_chunk(files, input)) {
		err = file_write(fd, files->chunk->data, (size_t)len);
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
static const char *read_input(struct file_scan *files, struct input *input)
{
	struct stream *stream = &input->stream;
	struct origin *origin = &stream->origin;
	ssize_t len = read_chunk(files, input);

	if (len > 0 && !stream->reader) {
		struct str head = { files->chunk->data, (size_t)len };

		memset(files->chunk->data + len, 0, sizeof(files->chunk->after));

		const char *foreign = foreign_file(head);

		if (foreign)
			return foreign;
		stream->reader = reader_of_document(head);
	}
	input->reader = stream->reader;
	if (stream->reader && stream->reader->read_document)
		len = read_document(files, input, len);
	else
		len = read_stream(files, input, len);
	if (len < 0 && !origin->received)
		return input->file.error;
	if (len < 0 || input->file.cut_short) {
		origin_begin_chunk(origin);
		origin_reject(origin, REASON_CUT_SHORT, (struct position){ 0 },
			      len < 0 ? input->file.error : "the gzip data is cut short");
	}
	stream_finish(stream);
	input->reader = input->reader ? input->reader : stream->reader;
	return origin->rejected && origin->rejected == origin->received ? "it holds no valid event"
									: NULL;
}

static void explain_empty(const struct input *input, uint64_t unsupported, struct saved_file *file)
{
	const char *why = "";

	if (input->stream.origin.rejected) {
		why = "it holds no valid event";
	} else if (unsupported) {
		snprintf(
			file->why_empty, sizeof(file->why_empty),
			"it is in the format %s, and holds only %s event%s of a kind that traced does not read",
			input->reader->name, format_count(unsupported).text, plural_s(unsupported));
		return;
	} else if (input->has_ends) {
		why = "it holds only the ends of slices, without their begins";
	} else if (input->reader && input->reader->without_events) {
		why = input->reader->without_events;
	}
	snprintf(file->why_empty, sizeof(file->why_empty), "%s", why);
}

struct origin file_scan_origin(struct file_scan *files)
{
	return (struct origin){ .context = &files->reading,
				.name_scope = "file",
				.default_pid = ID_ABSENT,
				.report = report };
}

/* The birth time would not do: Node writes a new profile into the file of an old one. */
static struct script_access script_access_of_file(const struct input *input)
{
	int64_t written_ns = timespec_ns(input->status.st_mtim);
	bool has_time = S_ISREG(input->status.st_mode) && written_ns > 0;

	return (struct script_access){ geteuid(), getegid(), has_time ? written_ns : EVENT_MAX_NS };
}

/* Each file is a sender, except that the logs of one Node process's isolates are one. */
static void open_origin(struct file_scan *files, struct input *input, const char *path,
			bool is_stdin)
{
	struct origin *origin = &input->stream.origin;
	char *real = is_stdin ? NULL : realpath(path, NULL);

	input->log_name = v8_log_name(path);
	utf8_append_repaired(&input->source, str_of(basename(path)));
	buffer_append(&input->source, "", 1);
	*origin = file_scan_origin(files);
	origin->source = input->source.data;
	origin->path = is_stdin ? NULL : path;
	origin->recorded_ns = timespec_ns(input->status.st_mtim);
	origin->scripts = script_access_of_file(input);
	origin->worker = *input->log_name.worker ? input->log_name.worker : NULL;
	if (input->log_name.pid)
		origin->default_pid = input->log_name.pid;
	origin->counts = files->ops ? files->ops->counts_of(files, str_of(input->source.data))
				    : &files->unreported;

	bool of_process = real && input->log_name.pid;
	char *sender = must_format(
		"%s:%llx", of_process ? "dir" : "file",
		(unsigned long long)(of_process ? hash_str(str_between(real, strrchr(real, '/')), 0)
						: files->file_count));

	origin_open(origin, sender);
	free(sender);
	free(real);
}

static int open_input(struct input *input, const struct saved_file *file, bool is_stdin)
{
	int held = is_stdin ? STDIN_FILENO : file->fd;

	input->fd = held >= 0 ? dup(held) : open(file->path, O_RDONLY | O_CLOEXEC);
	if (input->fd < 0)
		return -errno;
	if (fstat(input->fd, &input->status) == 0)
		return 0;

	int err = -errno;

	close(input->fd);
	return err;
}

int scan_file(struct file_scan *files, struct saved_file *file, struct error *error)
{
	bool is_stdin = !strcmp(file->path, "-");
	struct input input = { .stream.reader = files->reader };
	int err = open_input(&input, file, is_stdin);

	file->name = is_stdin ? STDIN_NAME : file->path;
	if (err)
		return error_set(error, err, "cannot read %s: %s", file->name, strerror(-err));
	files->file_count++;
	files->input = &input;
	open_origin(files, &input, file->name, is_stdin);
	input_file_open(&input.file, input.fd);

	/* Files of one name share their counts. */
	const uint64_t *unsupported = &input.stream.origin.counts->reasons[REASON_UNSUPPORTED];
	uint64_t unsupported_before = *unsupported;
	const char *problem = read_input(files, &input);

	drain(&files->event_buffer);
	if (problem || input.scan_err)
		err = error_set(error, input.scan_err ? input.scan_err : -EBADMSG,
				"cannot read %s: %s", file->name,
				input.scan_err ? strerror(-input.scan_err) : problem);
	files->contents |= input.contents;
	file->is_empty = !input.contents;
	if (!err && file->is_empty)
		explain_empty(&input, *unsupported - unsupported_before, file);
	input_file_close(&input.file);
	stream_close(&input.stream);
	buffer_free(&input.source);
	files->input = NULL;
	return err;
}

void file_scan_init(struct file_scan *files, struct scan *scan, const char *scratch_dir,
		    const struct file_scan_ops *ops)
{
	*files = (struct file_scan){
		.ops = ops,
		.pass.scan = scan,
		.event_buffer = { .catalog = scan->catalog, .drain = drain },
		.reading = { .event_buffer = &files->event_buffer,
			     .max_event_bytes = MAX_EVENT_BYTES,
			     .max_table_bytes = SIZE_MAX / 2,
			     .max_symbol_bytes = SIZE_MAX / 2,
			     .scratch_dir = scratch_dir },
		.chunk = must_alloc(sizeof(*files->chunk)),
	};
}

void file_scan_free(struct file_scan *files)
{
	read_context_free(&files->reading);
	event_buffer_free(&files->event_buffer);
	scan_pass_free(&files->pass);
	free(files->chunk);
}
