#include "lib/redact/marks.h"

typedef uint8_t bytes32 __attribute__((vector_size(32)));

WIDE_CLONES static bool long_text_has_marks(struct str text)
{
	const char *last = str_end(text) - sizeof(bytes32) - 1;
	bytes32 before, here, after, marks = { 0 };
	uint64_t words[4];

	for (const char *at = text.data + 1;; at = MIN(at + sizeof(here), last)) {
		memcpy(&before, at - 1, sizeof(before));
		memcpy(&here, at, sizeof(here));
		memcpy(&after, at + 1, sizeof(after));
		marks |= (bytes32)MARKS(before, here, after);
		if (at == last)
			break;
	}
	memcpy(words, &marks, sizeof(words));
	return words[0] | words[1] | words[2] | words[3];
}

/* Without the neighbours of a byte, all that could be a mark counts. */
ALWAYS_INLINE bool may_be_marks(bytes16 bytes)
{
	return bytes16_bits((bytes16)(((bytes16)(bytes - ' ') <= '\'' - ' ') |
				      ((bytes16)(bytes - ':') <= '=' - ':') | (bytes == '\\')));
}

/* A secret and its key take up both ends of a text, so only the marks between them count. */
bool may_hold_secrets(struct str text)
{
	/* As in "k=v". */
	if (text.len < 4)
		return text.len == 3 && text.data[1] == '=';
	if (text.len < sizeof(bytes16) + 2) {
		if (text.len > sizeof(bytes16))
			return may_be_marks(load_bytes16(text.data));

		uint64_t words[2] = {
			text.len >= 8 ? load_u64(text.data) : load_u32(text.data),
			text.len >= 8 ? load_u64(str_end(text) - 8) : load_u32(str_end(text) - 4),
		};

		return may_be_marks(load_bytes16(words));
	}
	if (*text.data == '-')
		return true;
	if (text.len >= sizeof(bytes32) + 2)
		return long_text_has_marks(text);
	return marks_at(text.data + 1) | marks_at(str_end(text) - sizeof(bytes16) - 1);
}
