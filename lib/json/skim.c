#include "lib/json/skim.h"

#include "lib/base/bytes16.h"

#define BLOCK_BYTES (4 * sizeof(bytes16))

/* Each has a bit for each byte of a block. */
struct block_bits {
	uint64_t quotes, others; /* brackets and backslashes */
};

ALWAYS_INLINE struct block_bits find_bits(const char *block)
{
	struct block_bits bits = { 0 };

#pragma GCC unroll 4
	for (size_t i = 0; i < BLOCK_BYTES; i += sizeof(bytes16)) {
		bytes16 bytes = load_bytes16(block + i);

		bits.quotes |= bytes16_bits((bytes16)(bytes == '"')) << i;
		/* The three are neighbours in ASCII. */
		bits.others |= bytes16_bits((bytes16)((bytes16)(bytes - '[') < 3)) << i;
	}
	return bits;
}

const char *json_skim_run(struct json_skim *skim, const char *at, const char *end)
{
	for (; at < end; at += BLOCK_BYTES) {
		struct block_bits bits = find_bits(at);
		/* The byte after a backslash is ignored, even if it is in the next block. */
		uint64_t ignored = skim->escaped;

		for (skim->escaped = false; bits.others &= ~ignored;
		     bits.others &= bits.others - 1) {
			unsigned i = (unsigned)__builtin_ctzll(bits.others);
			uint64_t quotes_before = bits.quotes & ~ignored & ((UINT64_C(1) << i) - 1);

			if (skim->in_string == __builtin_parityll(quotes_before)) {
				if (at[i] != '\\' &&
				    !(skim->depth += at[i] == '[' ? 1 : UINT64_MAX)) {
					skim->done = true;
					return at + i + 1;
				}
			} else if (at[i] == '\\') {
				ignored |= UINT64_C(2) << i;
				skim->escaped = i == BLOCK_BYTES - 1;
			}
		}
		skim->in_string ^= __builtin_parityll(bits.quotes & ~ignored);
	}
	return at;
}
