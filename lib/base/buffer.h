/* lib/base/buffer.h: a growable byte buffer. A zeroed buffer is empty and owns nothing. */
#pragma once

#include "lib/base/compiler.h"
#include "lib/base/str.h"

struct buffer {
	char *data;
	size_t len;
	size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t room);
void buffer_free(struct buffer *buffer);
/* Appends text; a NUL follows it, outside `len`. */
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Removes the first `len` bytes. */
void buffer_consume(struct buffer *buffer, size_t len);
/* Empties it, and frees the memory if the capacity has grown past `usual_bytes`. */
void buffer_reset(struct buffer *buffer, size_t usual_bytes);

/* Returns the end, with at least `room` writable bytes after it. The data may move. */
ALWAYS_INLINE char *buffer_room(struct buffer *buffer, size_t room)
{
	if (unlikely(room >= buffer->capacity - buffer->len))
		buffer_grow(buffer, room);
	return buffer->data + buffer->len;
}

/* Extends `len` to `end`, after writing at what buffer_room() returned. */
ALWAYS_INLINE void buffer_commit(struct buffer *buffer, const char *end)
{
	buffer->len = (size_t)(end - buffer->data);
}

/* Returns the copy. */
ALWAYS_INLINE void *buffer_append(struct buffer *buffer, const void *data, size_t len)
{
	char *copy = buffer_room(buffer, len);

	if (len)
		memcpy(copy, data, len);
	buffer->len += len;
	return copy;
}

ALWAYS_INLINE void buffer_append_str(struct buffer *buffer, struct str text)
{
	buffer_append(buffer, text.data, text.len);
}

static inline struct str buffer_str(const struct buffer *buffer)
{
	return (struct str){ buffer->data ? buffer->data : "", buffer->len };
}
