#include "lib/json/scanner.h"

#include "lib/base/utf8.h"

const char *json_error_text(enum json_error error)
{
	static const char *const texts[] = {
		[JSON_OK] = "no error",
		[JSON_INCOMPLETE] = "it is cut short",
		[JSON_TOO_DEEP] = "JSON is nested more than 256 deep",
		[JSON_EXPECTED_VALUE] =
			"expected a JSON value: text needs double quotes, and no comma follows the last item",
		[JSON_EXPECTED_KEY] =
			"expected a key in double quotes, and no comma after the last value",
		[JSON_EXPECTED_COLON] = "expected ':' after the key",
		[JSON_EXPECTED_COMMA] = "expected ',' or a closing bracket",
		[JSON_EXPECTED_OBJECT] = "expected an object",
		[JSON_EXPECTED_ARRAY] = "expected an array",
		[JSON_EXPECTED_STRING] = "expected a string",
		[JSON_UNCLOSED_STRING] = "a string is not closed on its line",
		[JSON_BAD_ESCAPE] = "unknown escape in a string; write a backslash as \\\\",
		[JSON_BAD_NUMBER] = "malformed number",
		[JSON_AMBIGUOUS_COMMA] =
			"a comma in a number may mark decimals or thousands; write numbers in the C locale",
	};

	return texts[error];
}

void json_fail(struct json_scanner *scanner, enum json_error error, const char *at)
{
	if (!scanner->error) {
		scanner->error = at >= scanner->end ? JSON_INCOMPLETE : error;
		scanner->error_at = MIN(at, scanner->end);
	}
	scanner->at = scanner->end;
}

char json_peek_past_space(struct json_scanner *scanner)
{
	const char *at = scanner->at;

	for (;; at++) {
		if (*at == '\n')
			scanner->line_breaks++;
		else if (*at != ' ' && *at != '\t' && *at != '\r')
			break;
	}
	scanner->at = at;
	return *at;
}

/* What the letter after a backslash stands for, or 0. */
static char unescaped(char letter)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	const char *found = strchr(letters, letter);

	return found ? meanings[found - letters] : '\0';
}

/* Moves `*at` past an escape. If that is malformed, stops at the wrong byte and returns false. */
static bool take_escape(const char **at)
{
	if (*++*at != 'u')
		return unescaped(**at) && ++*at;
	for (int i = 0; i < 4; i++)
		if (hex_digit(*++*at) < 0)
			return false;
	++*at;
	return true;
}

const char *json_encoded_string_end(struct json_scanner *scanner, const char *at, bool *encoded)
{
	for (; *at != '"'; at = json_unescaped_end(at)) {
		if (*at == '\\') {
			*encoded = true;
			if (!take_escape(&at)) {
				json_fail(scanner,
					  *at == '\n' ? JSON_UNCLOSED_STRING : JSON_BAD_ESCAPE, at);
				return NULL;
			}
		} else if (*at == '\n' || *at == '\0') {
			json_fail(scanner, JSON_UNCLOSED_STRING, at);
			return NULL;
		} else {
			unsigned len = (uint8_t)*at < 0x80 ? 1 : utf8_sequence_bytes(at);

			if (!len)
				*encoded = scanner->saw_bad_utf8 = true;
			at += len ? len : 1;
		}
	}
	scanner->at = at + 1;
	return at;
}

static uint32_t utf16_unit(const char *escape)
{
	uint32_t unit = 0;

	for (int i = 2; i < 6; i++)
		unit = unit << 4 | (uint32_t)hex_digit(escape[i]);
	return unit;
}

void json_decode(struct buffer *out, struct str raw)
{
	for (const char *at = raw.data; at < str_end(raw);) {
		const char *plain_end = json_unescaped_end(at);
		char *to = buffer_room(out, (size_t)(plain_end - at) + 4);

		to = put_bytes(to, at, (size_t)(plain_end - at));
		at = plain_end;
		if (*at == '\\' && at[1] == 'u') {
			uint32_t unit = utf16_unit(at);

			at += 6;
			if (at[0] == '\\' && at[1] == 'u' && utf16_is_pair(unit, utf16_unit(at))) {
				unit = utf16_join(unit, utf16_unit(at));
				at += 6;
			}
			to = utf8_put(to, unit);
		} else if (*at == '\\') {
			*to++ = unescaped(at[1]);
			at += 2;
		} else if (*at != '"') {
			unsigned len = (uint8_t)*at < 0x80 ? 1 : utf8_sequence_bytes(at);

			to = len ? put_bytes(to, at, len) : utf8_put(to, UTF8_REPLACEMENT);
			at += len ? len : 1;
		}
		buffer_commit(out, to);
	}
}

ALWAYS_INLINE void take_word(struct json_scanner *scanner, const char *word)
{
	if (likely(!memcmp(scanner->at, word, strlen(word)))) {
		scanner->at += strlen(word);
		return;
	}
	while (*scanner->at == *word++)
		scanner->at++;
	json_fail(scanner, JSON_EXPECTED_VALUE, scanner->at);
}

void json_literal(struct json_scanner *scanner)
{
	char first = json_peek(scanner);

	if (first == 't')
		take_word(scanner, "true");
	else if (first == 'f')
		take_word(scanner, "false");
	else
		take_word(scanner, "null");
}

static void take_digits(struct json_scanner *scanner)
{
	uint64_t unused;

	if (is_digit(*scanner->at))
		scanner->at = decimal_take_digits(scanner->at, &unused);
	else
		json_fail(scanner, JSON_BAD_NUMBER, scanner->at);
}

struct json_number json_slow_number(struct json_scanner *scanner)
{
	const char *start = scanner->at;
	struct json_number number = { .raw = { start, 0 } };
	bool whole = false;

	scanner->at += *start == '-';
	if (*start == 'N' || *scanner->at == 'I') {
		take_word(scanner, *start == 'N' ? "NaN" : "Infinity");
	} else if (scanner->at[0] == '0' && is_digit(scanner->at[1])) {
		json_fail(scanner, JSON_BAD_NUMBER, scanner->at);
	} else {
		take_digits(scanner);
		whole = *scanner->at != '.' && (*scanner->at | 0x20) != 'e';
		if (*scanner->at == '.') {
			scanner->at++;
			take_digits(scanner);
		}
		if ((*scanner->at | 0x20) == 'e') {
			scanner->at += 1 + (scanner->at[1] == '+' || scanner->at[1] == '-');
			take_digits(scanner);
		}
	}
	if (!scanner->error) {
		number.raw = str_between(start, scanner->at);
		number.is_integer = whole && decimal_to_integer(number.raw, &number.integer);
	}
	return number;
}

static NOINLINE size_t skip_items(struct json_scanner *scanner, struct json_skip_hooks *hooks)
{
	size_t count = 0;

	if (hooks && hooks->take_array && hooks->take_array(hooks, scanner))
		return 0;
	JSON_EACH_ITEM(scanner) {
		if (is_digit(*scanner->at))
			json_number(scanner);
		else
			json_skip_with(scanner, hooks);
		if (hooks &&
		    unlikely((size_t)(scanner->at - hooks->progress_at) > hooks->progress_bytes))
			hooks->on_progress(hooks, scanner->at);
		count++;
	}
	return count;
}

static NOINLINE void skip_members(struct json_scanner *scanner, struct json_skip_hooks *hooks)
{
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key)
		json_skip_with(scanner, hooks);
}

size_t json_skip_with(struct json_scanner *scanner, struct json_skip_hooks *hooks)
{
	char first = json_peek(scanner);

	if (first == '[')
		return skip_items(scanner, hooks);
	if (first == '{')
		skip_members(scanner, hooks);
	else if (first == '"')
		json_string(scanner);
	else if (json_starts_number(first))
		json_number(scanner);
	else
		json_literal(scanner);
	return 0;
}
