#include "lib/base/suggest.h"

#include <ctype.h>
#include <stdint.h>

#define MAX_WORD_BYTES 48

int word_index(struct str word, const char *const *words)
{
	for (int i = 0; words[i]; i++)
		if (str_is(word, words[i]))
			return i;
	return -1;
}

/* The Levenshtein distance, ignoring case. It is 1 if one word starts with the other. */
static size_t distance(struct str a, struct str b)
{
	size_t row[MAX_WORD_BYTES + 1];

	b.len = MIN(b.len, MAX_WORD_BYTES);
	if (MIN(a.len, b.len) >= 3 && !strncasecmp(a.data, b.data, MIN(a.len, b.len)))
		return a.len != b.len;
	for (size_t k = 0; k <= b.len; k++)
		row[k] = k;
	for (size_t i = 0; i < a.len; i++) {
		size_t diagonal = row[0]++;

		for (size_t k = 1; k <= b.len; k++) {
			size_t replaced = diagonal + (tolower((unsigned char)a.data[i]) !=
						      tolower((unsigned char)b.data[k - 1]));
			size_t skipped = MIN(row[k], row[k - 1]) + 1;

			diagonal = row[k];
			row[k] = MIN(replaced, skipped);
		}
	}
	return row[b.len];
}

void suggest_word(struct buffer *out, struct str word, const char *const *words)
{
	const char *nearest = words[0];
	size_t least = SIZE_MAX;

	for (const char *const *candidate = words; *candidate; candidate++) {
		size_t apart = distance(word, str_of(*candidate));

		if (apart < least) {
			least = apart;
			nearest = *candidate;
		}
	}
	if (least <= 2 && least < word.len) {
		buffer_format(out, "did you mean \"%s\"?", nearest);
		return;
	}
	for (const char *const *candidate = words; *candidate; candidate++)
		buffer_format(out, "%s%s", candidate == words ? "the choices are " : ", ",
			      *candidate);
}
