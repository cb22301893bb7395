#include "daemon/query/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/read/foreign.h"
#include "lib/read/input_file.h"
#include "lib/read/v8/log_name.h"

#define MAX_REPORTS 20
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
};

static void show_reading(struct loader *loader, const struct input *input)
{
	if (!progress_is_due(&loader->progress))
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
	progress_show(&loader->progress, text.data);
	buffer_free(&text);
}

static void report(struct origin *origin, struct position position, const char *text)
{
	struct loader *loader = CONTAINER_OF(origin->context, struct loader, reading);

	if (loader->report_count++ >= MAX_REPORTS)
		return;
	progress_clear(&loader->progress);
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
			input_file_is_uncompressed(&input->file);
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
		struct str head = { loader->chunk->data, (size_t)len };

		memset(loader->chunk->data + len, 0, sizeof(loader->chunk->after));

		const char *foreign = foreign_file(head);

		if (foreign)
			return foreign;
		stream->reader = reader_of_document(head);
	}
	input->reader = stream->reader;
	if (stream->reader && stream->reader->read_document)
		len = read_document(loader, input, len);
	else
		len = read_stream(loader, input, len);
	if (len < 0 && !origin->received)
		return input->file.error;
	if (len < 0 || input->file.cut_short) {
		origin_begin_chunk(origin);
		origin_reject(origin, REASON_CUT_SHORT, (struct position){ 0 },
			      len < 0 ? input->file.error : "the gzip data is cut short");
	}
	stream_finish(stream);
	loader_drain(loader);
	input->reader = input->reader ? input->reader : stream->reader;
	return origin->rejected && origin->rejected == origin->received ? "it holds no valid event"
									: NULL;
}

/* For an input that gave nothing to show: why, to be freed, or NULL if it is an empty trace. */
static char *explain_no_events(const struct loader *loader, const struct input *input,
			       uint64_t unsupported)
{
	if (input->stream.origin.rejected)
		return must_strdup("it holds no valid event");
	if (unsupported)
		return must_format(
			"it is in the format %s, and holds only %s event%s of a kind that traced does not read",
			input->reader->name, format_count(unsupported).text, plural_s(unsupported));
	if (loader->has_ends)
		return must_strdup("it holds only the ends of slices, without their begins");
	return input->reader && input->reader->without_events
		       ? must_strdup(input->reader->without_events)
		       : NULL;
}

/* It fails the command only if no other input has anything either. */
static void note_no_events(struct loader *loader, const struct input *input, const char *path,
			   uint64_t unsupported)
{
	char *cause = explain_no_events(loader, input, unsupported);

	progress_clear(&loader->progress);
	if (!cause)
		log_warning("%s holds no events", path);
	else if (loader->file_total > 1)
		log_warning("%s gives no events: %s", path, cause);
	if (cause && !loader->unread)
		loader->unread = must_format("cannot read %s: %s", path, cause);
	free(cause);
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
		.counts = totals_row(&loader->totals, str_of(input->source.data)),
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

bool input_load(struct loader *loader, const char *path)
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

	loader->input_contents = 0;
	loader->has_ends = false;

	/* Files of one name share their counts. */
	const uint64_t *unsupported = &input.stream.origin.counts->reasons[REASON_UNSUPPORTED];
	uint64_t unsupported_before = *unsupported;
	const char *problem = read_input(loader, &input);

	if (problem) {
		progress_clear(&loader->progress);
		log_error("cannot read %s: %s", path, problem);
	} else if (!loader->input_contents && !loader->allows_empty) {
		note_no_events(loader, &input, path, *unsupported - unsupported_before);
	}
	input_file_close(&input.file);
	stream_close(&input.stream);
	buffer_free(&input.source);
	return !problem;
}
