#include "lib/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/alloc.h"

void buffer_grow(struct buffer *buffer, size_t room)
{
	buffer->capacity = MAX(buffer->len + room + 64, buffer->capacity * 2);
	buffer->data = must_realloc(buffer->data, buffer->capacity);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
	size_t room = 128;

	for (;;) {
		va_list arguments;

		va_start(arguments, format);
		int len = vsnprintf(buffer_room(buffer, room), room, format, arguments);
		va_end(arguments);
		if (len < 0)
			return;
		if ((size_t)len < room) {
			buffer->len += (size_t)len;
			return;
		}
		room = (size_t)len + 1;
	}
}

void buffer_consume(struct buffer *buffer, size_t len)
{
	if (!len)
		return;
	buffer->len -= len;
	memmove(buffer->data, buffer->data + len, buffer->len);
}

void buffer_reset(struct buffer *buffer, size_t usual_bytes)
{
	if (buffer->capacity > usual_bytes)
		buffer_free(buffer);
	buffer->len = 0;
}
