#include "daemon/sources/tail/log_stream.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/alloc.h"
#include "lib/read/v8/lines.h"

static struct registry *registry_of(const struct log_stream *log)
{
	return log->claim->client->registry;
}

static int call(struct log_stream *log, void (*run)(void *context), void *context)
{
	return loop_call(&registry_of(log)->calls, run, context);
}

struct opening {
	struct log_stream *log;
	const char *source;
	enum origin_clock clock;
	struct str saved;
};

static void run_open(void *context)
{
	const struct opening *opening = context;
	struct log_stream *log = opening->log;
	const struct tail_offset *resume_at = log->resume_at;
	struct origin *origin = &log->stream.origin;

	registry_join_socket(log->claim, log->resume_at);
	log->source = must_strdup(opening->source);
	log->shown_path = must_strdup(*log->path);
	log->stream = (struct stream){
		.reader = log->reader,
		.origin = { .name_scope = "tail",
			    .path = log->shown_path,
			    .worker = *resume_at->worker ? resume_at->worker : NULL,
			    .default_pid = resume_at->pid,
			    .clock = opening->clock,
			    .first_line = resume_at->resting_line,
			    .replaying = resume_at->offset && !resume_at->resting_line },
	};
	intake_adopt(registry_of(log)->intake, origin, log->source);
	origin_open(origin, resume_at->sender);
	if (resume_at->flags & TAIL_HAS_CLOCK)
		origin_set_shift(origin, resume_at->shift_ns);
	if (opening->saved.len)
		stream_restore(&log->stream, log->reader, opening->saved);
	list_init(&log->link);
	list_append(&registry_of(log)->streams, &log->link);
}

void log_stream_open(struct log_stream *log, const char *source, enum origin_clock clock,
		     struct str saved)
{
	log->is_open = call(log, run_open, &(struct opening){ log, source, clock, saved }) == 0;
}

static void run_close(void *context)
{
	struct log_stream *log = context;

	stream_close(&log->stream);
	list_remove(&log->link);
	free(log->source);
	free(log->shown_path);
}

void log_stream_close(struct log_stream *log)
{
	if (log->is_open) {
		call(log, run_close, log);
		symbol_tables_close_unused();
	}
	log->is_open = log->is_replaying = log->has_new_shift = false;
	log->reader = NULL;
}

void log_streams_close_all(struct registry *registry)
{
	EACH_IN_LIST(log, &registry->streams, struct log_stream, link)
		run_close(log);
}

static void run_rename(void *context)
{
	struct log_stream *log = context;

	free(log->shown_path);
	log->stream.origin.path = log->shown_path = must_strdup(*log->path);
}

void log_stream_rename(struct log_stream *log)
{
	if (log->is_open)
		call(log, run_rename, log);
}

struct feeding {
	struct log_stream *log;
	struct log_window *window;
	bool has_begun, waits;
	struct v8_wait wait;
};

static void advance_offset(struct log_stream *log, const struct log_window *window,
			   size_t unread_bytes)
{
	const struct stream *stream = &log->stream;
	struct tail_offset *resume_at = log->resume_at;

	log_window_advance_offset(window, resume_at, window->offset + window->len - unread_bytes);
	resume_at->resting_line = stream->state && stream->reader->resting_line
					  ? stream->reader->resting_line(stream->state)
					  : 0;
	if (stream->origin.received > stream->origin.rejected)
		resume_at->flags |= TAIL_HAS_EVENTS;
	if (stream->reader && stream->reader->latest_time)
		resume_at->flags |= TAIL_OF_ONE_PROCESS;
	if (stream->origin.has_times) {
		resume_at->flags |= TAIL_HAS_CLOCK;
		resume_at->shift_ns = stream->origin.shift_ns;
	}
	snprintf(resume_at->sender, sizeof(resume_at->sender), "%s", stream->origin.sender);
	registry_store_on_loop(log->claim, resume_at, *log->matched_path);
}

static void run_feed(void *context)
{
	struct feeding *feeding = context;
	struct log_stream *log = feeding->log;
	struct log_window *window = feeding->window;
	struct stream *stream = &log->stream;
	struct intake *intake = registry_of(log)->intake;

	if (!feeding->has_begun && intake_is_full(intake))
		return;
	feeding->has_begun = true;
	log->claim->client->call_count++;
	if (feeding->waits)
		v8_lines_answer(stream->state, &feeding->wait);
	v8_wait_free(&feeding->wait);
	if (log->has_new_shift)
		origin_set_shift(&stream->origin, log->resume_at->shift_ns);
	log->has_new_shift = false;
	stream->origin.recorded_ns = log->recorded_ns;
	stream->origin.scripts =
		(struct script_access){ log->script_user, SCRIPT_ID_NONE, log->recorded_ns };
	stream->origin.replaying = log->is_replaying;

	intake_begin(intake);
	if (stream_feed(stream, window->chunk, window->len) < 0)
		log->resume_at->flags |= TAIL_REFUSED;
	log->reader = stream->reader;
	feeding->waits = stream->reader == &v8_log_reader &&
			 v8_lines_get_wait(stream->state, &feeding->wait);
	if (!log->is_replaying)
		advance_offset(log, window,
			       feeding->waits
				       ? feeding->wait.line_bytes + feeding->wait.unread_bytes
				       : stream->unfinished.len);
	intake_end(intake);
	if (feeding->waits)
		log_window_skip(window, window->len - feeding->wait.unread_bytes);
}

int log_stream_feed(struct log_stream *log, struct log_window *window)
{
	struct feeding feeding = { .log = log, .window = window };

	while (call(log, run_feed, &feeding) == 0 && feeding.waits)
		v8_wait_run(&feeding.wait);
	v8_wait_free(&feeding.wait);
	return feeding.has_begun ? 0 : -EAGAIN;
}

struct finishing {
	struct log_stream *log;
	const struct tail_offset *next;
};

static void run_finish(void *context)
{
	const struct finishing *finishing = context;
	struct log_stream *log = finishing->log;
	struct intake *intake = registry_of(log)->intake;

	intake_begin(intake);
	if (log->is_open && !log->is_replaying) {
		log->stream.origin.replaying = false;
		stream_finish(&log->stream);
	}
	registry_store_on_loop(log->claim, finishing->next, *log->matched_path);
	intake_end(intake);
}

void log_stream_finish(struct log_stream *log, const struct tail_offset *next)
{
	call(log, run_finish, &(struct finishing){ log, next });
}

static void run_drop_unfinished(void *log)
{
	buffer_free(&((struct log_stream *)log)->stream.unfinished);
}

void log_stream_drop_unfinished(struct log_stream *log)
{
	call(log, run_drop_unfinished, log);
}

struct saving {
	struct log_stream *log;
	struct buffer *saved;
	bool is_saved;
};

static void run_save(void *context)
{
	struct saving *saving = context;
	const struct stream *stream = &saving->log->stream;

	saving->is_saved =
		stream->state &&
		(saving->log->resume_at->resting_line ||
		 (stream->reader->save && stream->reader->save(stream->state, saving->saved)));
}

int log_stream_save(struct log_stream *log, struct buffer *saved)
{
	struct saving saving = { .log = log, .saved = saved };

	call(log, run_save, &saving);
	return saving.is_saved ? 0 : -EAGAIN;
}
