#include "lib/read/stream.h"

#include <errno.h>

#include "lib/read/foreign.h"
#include "lib/read/readers.h"

/* A format is judged on its first line, or on this much of a longer one. */
#define HEAD_BYTES 64

/* Leaves `reader` unset if it cannot tell yet. */
static int choose_reader(struct stream *stream, struct str text, bool last)
{
	struct str head = { text.data, MIN(text.len, HEAD_BYTES) };
	size_t blank = MIN(strspn(head.data, "\r\n"), head.len);
	const char *newline = memchr(head.data + blank, '\n', head.len - blank);

	if (newline)
		head = str_between(head.data, newline + 1);
	else if (head.len < HEAD_BYTES && !last && *head.data != '{' && *head.data != '[')
		return 0;

	const char *foreign = foreign_format(head);

	if (foreign) {
		origin_reject(&stream->origin, REASON_UNKNOWN_FORMAT, (struct position){ 0 },
			      foreign);
		return -EPROTO;
	}
	stream->reader = reader_of_stream(head);
	return 0;
}

/* `data` has writable padding after it. Sets how much of it was used. */
static int run_reader(struct stream *stream, char *data, size_t len, bool last, size_t *used)
{
	struct str text = { data, len };
	int err = 0;

	memset(data + len, 0, 1 + JSON_PADDING_BYTES);
	origin_begin_chunk(&stream->origin);
	/* A log that was truncated under its writer starts with NULs. */
	while (!stream->reader && text.len && !*text.data)
		text = str_after(text, 1);
	if (!stream->reader && text.len)
		err = choose_reader(stream, text, last);
	if (stream->reader && !stream->state)
		stream->state = stream->reader->open(&stream->origin);
	*used = len - text.len +
		(stream->reader ? stream->reader->read(stream->state, text, last)
		 : err          ? text.len
				: 0);
	origin_end_chunk(&stream->origin);
	return err;
}

static int read_unfinished(struct stream *stream, bool last)
{
	struct buffer *unfinished = &stream->unfinished;
	size_t used;

	buffer_room(unfinished, 1 + JSON_PADDING_BYTES);

	int err = run_reader(stream, unfinished->data, unfinished->len, last, &used);

	if (used) {
		struct buffer rest = { 0 };

		if (used < unfinished->len)
			buffer_append_str(&rest, str_after(buffer_str(unfinished), used));
		buffer_free(unfinished);
		*unfinished = rest;
	}
	return err;
}

int stream_feed(struct stream *stream, struct chunk *chunk, size_t len)
{
	struct buffer *unfinished = &stream->unfinished;

	if (unfinished->len > sizeof(chunk->before)) {
		buffer_append(unfinished, chunk->data, len);
		return read_unfinished(stream, false);
	}

	char *start = (char *)chunk + offsetof(struct chunk, data) - unfinished->len;
	size_t used;

	memcpy(start, buffer_str(unfinished).data, unfinished->len);
	len += unfinished->len;
	buffer_free(unfinished);

	int err = run_reader(stream, start, len, false, &used);

	if (used < len)
		buffer_append(unfinished, start + used, len - used);
	return err;
}

int stream_finish(struct stream *stream)
{
	return read_unfinished(stream, true);
}

void stream_abandon_event(struct stream *stream)
{
	if (stream->unfinished.len < STREAM_ABANDON_MIN_BYTES)
		return;
	memset(buffer_room(&stream->unfinished, 1 + JSON_PADDING_BYTES), 0, 1 + JSON_PADDING_BYTES);
	origin_begin_chunk(&stream->origin);
	stream->reader->abandon(stream->state, buffer_str(&stream->unfinished));
	origin_end_chunk(&stream->origin);
	buffer_free(&stream->unfinished);
}

void stream_restore(struct stream *stream, const struct reader *reader, struct str saved)
{
	stream->reader = reader;
	stream->state = reader->open(&stream->origin);
	reader->restore(stream->state, saved);
}

void stream_close(struct stream *stream)
{
	if (stream->state)
		stream->reader->close(stream->state);
	stream->state = NULL;
	buffer_free(&stream->unfinished);
	origin_close(&stream->origin);
}
