#include "lib/json/skim.h"

#include "lib/base/bytes.h"

#define ONES UINT64_C(0x0101010101010101)

typedef uint8_t lanes __attribute__((vector_size(16)));

/* Sets `quotes` to whether the block has an odd number of them. False if it has a bracket or a
 * backslash. */
ALWAYS_INLINE bool is_plain_block(const char *at, bool *quotes)
{
	lanes special = { 0 }, parity = { 0 };
	uint64_t halves[2];

	for (size_t i = 0; i < 4; i++) {
		lanes bytes;

		memcpy(&bytes, at + i * sizeof(bytes), sizeof(bytes));
		/* The three are neighbours in ASCII. */
		special |= (lanes)((lanes)(bytes - '[') < 3);
		parity ^= (lanes)(bytes == '"');
	}
	memcpy(halves, &parity, sizeof(halves));
	*quotes = __builtin_parityll((halves[0] ^ halves[1]) & ONES);
	memcpy(halves, &special, sizeof(halves));
	return !(halves[0] | halves[1]);
}

const char *json_skim_run(struct json_skim *skim, const char *at, const char *end)
{
	const size_t block_bytes = 4 * sizeof(lanes);
	struct json_skim state = *skim;

	while (at < end && !state.done) {
		const char *block_end = at + MIN(block_bytes, (size_t)(end - at));
		bool quotes;

		if (block_end == at + block_bytes && !state.escaped &&
		    is_plain_block(at, &quotes)) {
			state.in_string ^= quotes;
			at = block_end;
		}
		for (; at < block_end && !state.done; at++) {
			if (state.escaped)
				state.escaped = false;
			else if (*at == '"')
				state.in_string = !state.in_string;
			else if (likely((uint8_t)(*at - '[') >= 3))
				continue;
			else if (state.in_string || *at == '\\')
				state.escaped = state.in_string && *at == '\\';
			else
				state.done = !(state.depth += *at == '[' ? 1 : UINT64_MAX);
		}
	}
	*skim = state;
	return at;
}
