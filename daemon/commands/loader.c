#include "daemon/commands/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/clock.h"
#include "daemon/log.h"
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/read/input_file.h"

#define MAX_REPORTS 20
#define PROGRESS_EVERY_NS (200 * NS_PER_MS)

static void drain_batch(struct batch *batch)
{
	timeline_add(CONTAINER_OF(batch, struct loader, batch)->timeline,
		     buffer_str(&batch->events));
	buffer_reset(&batch->events, 4 * BATCH_FULL_BYTES);
}

void loader_init(struct loader *loader)
{
	const char *scratch_dir = getenv("TMPDIR");

	/* /tmp is often memory, which is what the scratch files are there to spare. */
	*loader = (struct loader){ .scratch_dir =
					   scratch_dir && *scratch_dir ? scratch_dir : "/var/tmp" };
	catalog_init(&loader->catalog);
	loader->timeline =
		timeline_new(&(struct timeline_options){ .catalog = &loader->catalog,
							 .tally = &loader->tally,
							 .memory_bytes = LOADER_SORT_BYTES,
							 .scratch_dir = loader->scratch_dir });
	loader->batch = (struct batch){ .catalog = &loader->catalog, .drain = drain_batch };
	loader->reading = (struct read_context){ .batch = &loader->batch,
						 .max_event_bytes = LOADER_MAX_EVENT_BYTES,
						 .max_table_bytes = SIZE_MAX / 2,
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

static void show_reading(struct loader *loader, const struct input_file *file, uint64_t size,
			 size_t file_total)
{
	if (!loader->on_terminal || clock_ns(CLOCK_MONOTONIC) < loader->progress_due_ns)
		return;

	uint64_t done = input_file_offset(file);
	struct buffer text = { 0 };

	buffer_format(&text, "reading");
	if (file_total > 1)
		buffer_format(&text, " file %u of %zu", loader->file_count, file_total);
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
	log_warning("%s%s: %s", origin->path, position_text(position).text, text);
}

/* Returns NULL, or why the file as a whole is of no use. */
static const char *read_stream(struct loader *loader, struct stream *stream,
			       struct input_file *file, uint64_t size, size_t file_total)
{
	struct origin *origin = &stream->origin;
	ssize_t len;
	int err = 0;

	while (!err && (len = input_file_read(file, loader->chunk->data,
					      sizeof(loader->chunk->data))) > 0) {
		err = stream_feed(stream, loader->chunk, (size_t)len);
		show_reading(loader, file, size, file_total);
	}
	if (len < 0 && !origin->received)
		return file->error;
	if (len < 0 || file->cut_short) {
		origin_begin_chunk(origin);
		origin_reject(origin, REASON_CUT_SHORT, (struct position){ 0 },
			      len < 0 ? file->error : "the gzip data is cut short");
	}
	stream_finish(stream);
	return origin->rejected && origin->rejected == origin->received ? "it holds no valid event"
									: NULL;
}

static bool load_file(struct loader *loader, const char *path, size_t file_total)
{
	bool is_stdin = !strcmp(path, "-");
	int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	const char *shown = is_stdin ? "stdin" : path;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0) {
		log_error("cannot read %s: %s", shown, strerror(errno));
		return false;
	}

	struct buffer source = { 0 };
	struct input_file file;
	char *sender = must_format("file:%u", ++loader->file_count);

	utf8_append_repaired(&source, str_of(basename(shown)));
	buffer_append(&source, "", 1);

	struct stream stream = { .reader = loader->reader,
				 .origin = {
					 .context = &loader->reading,
					 .source = source.data,
					 .name_scope = "file",
					 .path = shown,
					 .default_pid = ID_ABSENT,
					 .counts = ledger_row(&loader->ledger, str_of(source.data)),
					 .report = report } };

	origin_open(&stream.origin, sender);
	input_file_open(&file, fd);

	const char *problem =
		read_stream(loader, &stream, &file, (uint64_t)status.st_size, file_total);

	if (problem || !stream.origin.received)
		loader_show_progress(loader, NULL);
	if (problem)
		log_error("cannot read %s: %s", shown, problem);
	else if (!stream.origin.received)
		log_warning("%s holds no events", shown);
	input_file_close(&file);
	stream_close(&stream);
	buffer_free(&source);
	free(sender);
	return !problem;
}

void loader_log_scratch_failure(struct loader *loader, int err)
{
	loader_show_progress(loader, NULL);
	log_error("cannot use scratch files in %s: %s; set TMPDIR to a directory with room",
		  loader->scratch_dir, strerror(-err));
}

bool loader_load(struct loader *loader, char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!load_file(loader, paths[i], count))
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
