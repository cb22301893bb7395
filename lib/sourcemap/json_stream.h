/* lib/sourcemap/json_stream.h: walks JSON in a byte stream, where one string may be larger than
 * memory. A syntax error becomes the stream's problem. */
#pragma once

#include "lib/sourcemap/byte_stream.h"

/* A longer string is read as empty. */
#define JSON_STREAM_MAX_TEXT_BYTES (4 * KiB)

/* The first byte of the next token. */
int json_stream_peek(struct byte_stream *stream);
void json_stream_skip(struct byte_stream *stream);
/* Skips the rest of a string whose opening quote has been taken. */
void json_stream_end_string(struct byte_stream *stream);
/* Sets `text` to the next value if that is a string, and otherwise empties it. */
void json_stream_text(struct byte_stream *stream, struct buffer *text);
uint32_t json_stream_count(struct byte_stream *stream);
/* Both return whether an item or a member follows. */
bool json_stream_enter(struct byte_stream *stream, char open, char close);
bool json_stream_continue(struct byte_stream *stream, char close);
/* Skips an object, and sets the offset of the value of each of `keys` that it has and that is not
 * null. A NULL ends `keys`. */
void json_stream_find(struct byte_stream *stream, const char *const *keys, uint64_t *offsets);
