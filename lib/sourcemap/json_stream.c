#include "lib/sourcemap/json_stream.h"

#include "lib/json/scanner.h"

static void fail_at(struct byte_stream *stream, int byte)
{
	byte_stream_fail(stream,
			 byte == BYTE_STREAM_END ? "it is cut short" : "it is not valid JSON");
}

static void expect(struct byte_stream *stream, char wanted)
{
	int byte = json_stream_peek(stream);

	if (byte == wanted)
		stream->at++;
	else
		fail_at(stream, byte);
}

int json_stream_peek(struct byte_stream *stream)
{
	int byte;

	while ((byte = byte_stream_peek(stream)) == ' ' || byte == '\n' || byte == '\r' ||
	       byte == '\t')
		stream->at++;
	return byte;
}

void json_stream_end_string(struct byte_stream *stream)
{
	for (int byte; (byte = byte_stream_take(stream)) != '"';) {
		if (byte == '\\')
			byte = byte_stream_take(stream);
		if (byte == BYTE_STREAM_END) {
			fail_at(stream, byte);
			return;
		}
	}
}

/* What is skipped is checked only for its quotes and brackets. */
void json_stream_skip(struct byte_stream *stream)
{
	for (uint64_t depth = 0;;) {
		int byte = json_stream_peek(stream);
		bool closes = byte == ']' || byte == '}';

		if (byte == BYTE_STREAM_END)
			fail_at(stream, byte);
		if (stream->problem || (!depth && (closes || byte == ',')))
			return;
		stream->at++;
		if (byte == '"')
			json_stream_end_string(stream);
		depth += byte == '[' || byte == '{';
		depth -= closes;
		if (!depth && (closes || byte == '"'))
			return;
	}
}

void json_stream_text(struct byte_stream *stream, struct buffer *text)
{
	bool is_string = json_stream_peek(stream) == '"';
	uint64_t start = byte_stream_offset(stream);

	text->len = 0;
	json_stream_skip(stream);

	uint64_t len = byte_stream_offset(stream) - start;
	struct buffer raw = { 0 };

	if (!is_string || stream->problem || len > JSON_STREAM_MAX_TEXT_BYTES)
		return;
	byte_stream_seek(stream, start);
	while (raw.len < len)
		buffer_append(&raw, &(char){ (char)byte_stream_take(stream) }, 1);

	struct json_scanner scanner = json_scan_buffer(&raw);

	json_append_text(text, json_string(&scanner));
	if (scanner.error)
		fail_at(stream, 0);
	buffer_free(&raw);
}

uint32_t json_stream_count(struct byte_stream *stream)
{
	uint64_t count = 0;
	int byte = json_stream_peek(stream);

	if (!is_digit((char)byte))
		fail_at(stream, byte);
	while (is_digit((char)byte_stream_peek(stream))) {
		count = 10 * count + (uint64_t)(byte_stream_take(stream) - '0');
		count = MIN(count, INT32_MAX);
	}
	return (uint32_t)count;
}

bool json_stream_enter(struct byte_stream *stream, char open, char close)
{
	expect(stream, open);
	if (json_stream_peek(stream) != close)
		return !stream->problem;
	stream->at++;
	return false;
}

bool json_stream_continue(struct byte_stream *stream, char close)
{
	bool has_more = json_stream_peek(stream) == ',';

	expect(stream, has_more ? (char)',' : close);
	return has_more;
}

void json_stream_find(struct byte_stream *stream, const char *const *keys, uint64_t *offsets)
{
	struct buffer key = { 0 };

	for (bool more = json_stream_enter(stream, '{', '}'); more;
	     more = json_stream_continue(stream, '}')) {
		json_stream_text(stream, &key);
		expect(stream, ':');
		for (size_t i = 0; keys[i]; i++)
			if (str_is(buffer_str(&key), keys[i]) && json_stream_peek(stream) != 'n')
				offsets[i] = byte_stream_offset(stream);
		json_stream_skip(stream);
	}
	buffer_free(&key);
}
