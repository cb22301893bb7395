#include "tests/unit/support/random_json.h"

#include "tests/unit/support/test.h"

static void append_spaces(struct buffer *out, const char *spaces)
{
	while (*spaces && one_in(4))
		buffer_append(out, spaces + random_below(strlen(spaces)), 1);
}

static void append_string(struct buffer *out)
{
	static const char *const pieces[] = {
		"\\\"",    "\\\\",    "\\/",     "\\b",     "\\f",     "\\n",
		"\\r",     "\\t",     "\\u0000", "\\u00e9", "\\u20AC", "\\ud83d\\ude00",
		"\\ud800", "\\udfff", "é",       "€",       "😀",       "\x7f",
		" ",       "{",       "}",       "[",       "]",       ",",
		":",
	};

	buffer_append_str(out, STR("\""));
	while (!one_in(3)) {
		if (one_in(2))
			buffer_append_str(out, str_of(RANDOM_ITEM(pieces)));
		else
			random_append_letters(out, random_magnitude(7));
	}
	buffer_append_str(out, STR("\""));
}

static void append_number(struct buffer *out)
{
	static const char *const exponents[] = { "e", "E", "e+", "E-", "e-0" };

	buffer_append_str(out, one_in(4) ? STR("-") : STR(""));
	buffer_format(out, "%" PRIu64, random_magnitude(64));
	if (one_in(4))
		buffer_format(out, ".%03" PRIu64, random_magnitude(64));
	if (one_in(6)) {
		buffer_append_str(out, str_of(RANDOM_ITEM(exponents)));
		buffer_format(out, "%" PRIu64, random_magnitude(9));
	}
}

static void append_container(struct buffer *out, unsigned depth, const char *spaces)
{
	bool is_object = one_in(2);

	buffer_append_str(out, is_object ? STR("{") : STR("["));
	for (uint64_t left = random_below(5); left; left--) {
		if (is_object) {
			append_spaces(out, spaces);
			append_string(out);
			append_spaces(out, spaces);
			buffer_append_str(out, STR(":"));
		}
		random_json(out, depth - 1, spaces);
		buffer_append_str(out, left > 1 ? STR(",") : STR(""));
	}
	append_spaces(out, spaces);
	buffer_append_str(out, is_object ? STR("}") : STR("]"));
}

void random_json(struct buffer *out, unsigned depth, const char *spaces)
{
	static const char *const words[] = {
		"true",
		"false",
		"null",
		"NaN",
		"Infinity",
		"-Infinity",
		"-0",
		"9223372036854775807",
		"9223372036854775808",
		"-9223372036854775808",
		"-9223372036854775809",
		"123456789012345678901234567890",
	};

	append_spaces(out, spaces);
	if (depth && one_in(2))
		append_container(out, depth, spaces);
	else if (one_in(3))
		append_string(out);
	else if (one_in(2))
		append_number(out);
	else
		buffer_append_str(out, str_of(RANDOM_ITEM(words)));
	append_spaces(out, spaces);
}

void random_mutation(struct buffer *text, size_t start)
{
	static const char syntax[] = "{}[]\",:\\'\n\t -+.eE019untf/";
	size_t at = start + random_below(text->len - start + 1);
	size_t removed = one_in(8) ? random_below(24) : random_below(2);
	char byte = (char)(one_in(4) ? random_bits() : (uint8_t)RANDOM_ITEM(syntax));
	struct buffer changed = { 0 };

	buffer_append(&changed, text->data, at);
	buffer_append(&changed, &byte, !removed || one_in(2));
	buffer_append_str(&changed, str_after(buffer_str(text), MIN(at + removed, text->len)));
	buffer_free(text);
	*text = changed;
}
