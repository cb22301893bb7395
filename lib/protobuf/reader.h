/* lib/protobuf/reader.h: takes varints and runs of bytes from input that may end anywhere.
 *
 * The first failure sticks, and moves it to the end. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/str.h"

struct wire {
	const char *at, *end;
	bool failed;
};

static inline struct wire wire_of(struct str bytes)
{
	return (struct wire){ bytes.data, str_end(bytes), false };
}

ALWAYS_INLINE uint64_t wire_varint(struct wire *wire)
{
	uint64_t value = 0;

	if (likely(wire->at < wire->end && !(*wire->at & 0x80)))
		return (uint8_t)*wire->at++;
	for (unsigned shift = 0; shift < 64 && wire->at < wire->end; shift += 7) {
		uint64_t byte = (uint8_t)*wire->at++;

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	wire->at = wire->end;
	wire->failed = true;
	return 0;
}

ALWAYS_INLINE struct str wire_bytes(struct wire *wire, uint64_t len)
{
	const char *start = wire->at;

	wire->failed |= len > (size_t)(wire->end - start);
	wire->at = wire->failed ? wire->end : start + len;
	return (struct str){ start, wire->failed ? 0 : len };
}
