/* lib/protobuf/writer.h: protobuf fields written straight to memory that has room.
 *
 * For the packets that make up nearly all of a file; protobuf-c packs the rest. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/str.h"
#include "lib/protobuf/perfetto_fields.h"

/* The most that a field's tag and number, or tag and length, can take. */
#define PB_FIELD_BYTES 16

ALWAYS_INLINE char *pb_tag(char *at, unsigned field, unsigned wire_type)
{
	return put_varint(at, WIRE_TAG(field, wire_type));
}

ALWAYS_INLINE char *pb_varint(char *at, unsigned field, uint64_t value)
{
	return put_varint(pb_tag(at, field, WIRE_VARINT), value);
}

ALWAYS_INLINE char *pb_short_varint(char *at, unsigned field, uint64_t value)
{
	return put_short_varint(pb_tag(at, field, WIRE_VARINT), value);
}

ALWAYS_INLINE char *pb_long_varint(char *at, unsigned field, uint64_t value)
{
	return put_long_varint(pb_tag(at, field, WIRE_VARINT), value);
}

ALWAYS_INLINE char *pb_fixed64(char *at, unsigned field, uint64_t value)
{
	return put_u64(pb_tag(at, field, WIRE_FIXED64), value);
}

ALWAYS_INLINE char *pb_double(char *at, unsigned field, double value)
{
	return pb_fixed64(at, field, load_u64(&value));
}

ALWAYS_INLINE char *pb_bytes(char *at, unsigned field, struct str bytes)
{
	return put_bytes(put_varint(pb_tag(at, field, WIRE_BYTES), bytes.len), bytes.data,
			 bytes.len);
}

/* Starts a nested message and returns where its body goes, leaving one or two bytes for the
 * length. A wrong guess costs a padded length, or a move. */
ALWAYS_INLINE char *pb_begin(char *at, unsigned field, unsigned length_bytes)
{
	return pb_tag(at, field, WIRE_BYTES) + length_bytes;
}

ALWAYS_INLINE char *pb_end(char *body, char *end, unsigned length_bytes)
{
	size_t len = (size_t)(end - body);
	char *length = body - length_bytes;

	if (unlikely(len >> 7 * length_bytes)) {
		memmove(length + varint_bytes(len), body, len);
		return put_varint(length, len) + len;
	}
	if (length_bytes == 2)
		length = put_byte(length, (unsigned)len | 0x80);
	put_byte(length, (unsigned)(len >> 7 * (length_bytes - 1)));
	return end;
}

/* A field that is written many times, of a number below 2^42. */
struct pb_ready {
	uint64_t bytes;
	size_t len;
};

static inline struct pb_ready pb_ready_varint(unsigned field, uint64_t value)
{
	char bytes[PB_FIELD_BYTES] = { 0 };
	size_t len = (size_t)(pb_varint(bytes, field, value) - bytes);

	return (struct pb_ready){ load_u64(bytes), len };
}

ALWAYS_INLINE char *pb_put_ready(char *at, struct pb_ready ready)
{
	put_u64(at, ready.bytes);
	return at + ready.len;
}
