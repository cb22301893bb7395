/* lib/read/perfetto/wire_field.h: takes one field of a protobuf message. */
#pragma once

#include "lib/model/perfetto_fields.h"
#include "lib/read/wire.h"

struct wire_field {
	uint64_t tag; /* as WIRE_TAG() makes it */
	uint64_t number;
	struct str bytes;
};

ALWAYS_INLINE struct wire_field wire_field(struct wire *wire)
{
	struct wire_field field = { .tag = wire_varint(wire), .bytes = STR("") };
	uint64_t type = field.tag & 7;

	if (type == WIRE_VARINT) {
		field.number = wire_varint(wire);
	} else if (type == WIRE_BYTES) {
		field.bytes = wire_bytes(wire, wire_varint(wire));
	} else if (type == WIRE_FIXED64) {
		field.bytes = wire_bytes(wire, sizeof(uint64_t));
		field.number = field.bytes.len ? load_u64(field.bytes.data) : 0;
	} else {
		/* No other type has a length to go by. */
		wire_bytes(wire, type == WIRE_FIXED32 ? sizeof(uint32_t) : UINT64_MAX);
	}
	return field;
}
