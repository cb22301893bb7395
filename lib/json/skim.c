#include "lib/json/skim.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/base/bytes.h"

typedef uint8_t lanes __attribute__((vector_size(16)));

#define BLOCK_BYTES (4 * sizeof(lanes))

/* A bit for each lane that is all ones. */
ALWAYS_INLINE uint64_t bits_of(lanes found)
{
#ifdef __x86_64__
	return (unsigned)_mm_movemask_epi8((__m128i)found);
#else
	const uint64_t ones = 0x0101010101010101, gather = 0x0102040810204080;

	return (load_u64(&found) & ones) * gather >> 56 |
	       (load_u64((const char *)&found + 8) & ones) * gather >> 56 << 8;
#endif
}

/* A bit for each byte of a block that is one. */
struct marks {
	uint64_t quotes, others; /* brackets and backslashes */
};

ALWAYS_INLINE struct marks marks_of(const char *block)
{
	struct marks marks = { 0 };

#pragma GCC unroll 4
	for (size_t i = 0; i < BLOCK_BYTES; i += sizeof(lanes)) {
		lanes bytes;

		memcpy(&bytes, block + i, sizeof(bytes));
		marks.quotes |= bits_of((lanes)(bytes == '"')) << i;
		/* The three are neighbours in ASCII. */
		marks.others |= bits_of((lanes)((lanes)(bytes - '[') < 3)) << i;
	}
	return marks;
}

const char *json_skim_run(struct json_skim *skim, const char *at, const char *end)
{
	for (; at < end; at += BLOCK_BYTES) {
		struct marks marks = marks_of(at);
		/* A backslash hides the byte after it, even from the next block. */
		uint64_t hidden = skim->escaped;

		for (skim->escaped = false; marks.others &= ~hidden;
		     marks.others &= marks.others - 1) {
			unsigned i = (unsigned)__builtin_ctzll(marks.others);
			uint64_t quotes_before = marks.quotes & ~hidden & ((UINT64_C(1) << i) - 1);

			if (skim->in_string == __builtin_parityll(quotes_before)) {
				if (at[i] != '\\' &&
				    !(skim->depth += at[i] == '[' ? 1 : UINT64_MAX)) {
					skim->done = true;
					return at + i + 1;
				}
			} else if (at[i] == '\\') {
				hidden |= UINT64_C(2) << i;
				skim->escaped = i == BLOCK_BYTES - 1;
			}
		}
		skim->in_string ^= __builtin_parityll(marks.quotes & ~hidden);
	}
	return at;
}
