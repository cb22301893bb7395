/* lib/json/scanner.h: the pull scanner for all trace JSON. It validates and never allocates.
 *
 *	struct json_string key;
 *	JSON_EACH_MEMBER(scanner, key)
 *		if (str_is(key.raw, "n")) n = json_number(scanner); else json_skip(scanner);
 *
 * The text is followed by a NUL and JSON_PADDING_BYTES readable bytes, so no
 * loop checks for its end. The first error sticks and moves the scanner to that
 * NUL, where every call returns at once: check `error` after the whole value.
 *
 * Beyond RFC 8259 it takes what real producers write: NaN and Infinity, control
 * characters other than NUL and newline inside strings, and malformed UTF-8. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/decimal.h"
#include "lib/json/unescaped.h"

#define JSON_PADDING_BYTES 64
#define JSON_MAX_DEPTH 256

enum json_error {
	JSON_OK,
	JSON_INCOMPLETE, /* valid as far as the text goes */
	JSON_TOO_DEEP,
	JSON_EXPECTED_VALUE,
	JSON_EXPECTED_KEY,
	JSON_EXPECTED_COLON,
	JSON_EXPECTED_COMMA,
	JSON_EXPECTED_OBJECT,
	JSON_EXPECTED_ARRAY,
	JSON_EXPECTED_STRING,
	JSON_UNCLOSED_STRING,
	JSON_BAD_ESCAPE,
	JSON_BAD_NUMBER,
	JSON_AMBIGUOUS_COMMA, /* only from json_repair() */
};

struct json_scanner {
	const char *at;
	const char *end;
	const char *error_at;
	enum json_error error;
	unsigned depth;
	unsigned line_breaks;
	bool saw_bad_utf8;
};

struct json_string {
	struct str raw; /* between the quotes */
	bool encoded;   /* the text differs from `raw`: see json_text() */
};

struct json_number {
	struct str raw;
	bool is_integer; /* written as one, and within int64 */
	int64_t integer;
};

/* For skipping a value that may be larger than memory. */
struct json_skip_hooks {
	void *context;
	/* Called after an array's item that ends more than `progress_bytes` past `progress_at`, or
	 * before it. It should move `progress_at`. */
	void (*on_progress)(struct json_skip_hooks *hooks, const char *at);
	const char *progress_at;
	size_t progress_bytes;
	/* May be NULL. Called at each array; returns true if it has moved the scanner past it. */
	bool (*take_array)(struct json_skip_hooks *hooks, struct json_scanner *scanner);
};

const char *json_error_text(enum json_error error);
COLD void json_fail(struct json_scanner *scanner, enum json_error error, const char *at);
/* Appends the text of a string as valid UTF-8. */
void json_decode(struct buffer *out, struct str raw);
/* Takes `true`, `false` or `null`. */
void json_literal(struct json_scanner *scanner);
/* Takes any value and checks it. Returns the number of items if it is an array that `take_array`
 * did not take, else 0. `hooks` may be NULL. */
size_t json_skip_with(struct json_scanner *scanner, struct json_skip_hooks *hooks);

/* The slow paths of the inline functions below. */
char json_peek_past_space(struct json_scanner *scanner);
const char *json_encoded_string_end(struct json_scanner *scanner, const char *at, bool *encoded);
struct json_number json_slow_number(struct json_scanner *scanner);

static inline struct json_scanner json_scan(const char *at, const char *end)
{
	return (struct json_scanner){ .at = at, .end = end };
}

static inline void json_skip(struct json_scanner *scanner)
{
	json_skip_with(scanner, NULL);
}

/* Scans the buffer's text. The padding is written after it, and `len` does not change. */
static inline struct json_scanner json_scan_buffer(struct buffer *text)
{
	char *end = memset(buffer_room(text, 1 + JSON_PADDING_BYTES), 0, 1 + JSON_PADDING_BYTES);

	return json_scan(text->data, end);
}

/* Returns the start of the next token at or after `at`. A single space is skipped by a branch,
 * which the CPU predicts; adding the result of a comparison would make it wait. */
ALWAYS_INLINE const char *json_past_space(struct json_scanner *scanner, const char *at)
{
	if (likely((unsigned char)*at > ' '))
		return at;
	if (likely(*at == ' ' && (unsigned char)at[1] > ' '))
		return at + 1;
	scanner->at = at;
	json_peek_past_space(scanner);
	return scanner->at;
}

/* The first byte of the next token. */
ALWAYS_INLINE char json_peek(struct json_scanner *scanner)
{
	return *(scanner->at = json_past_space(scanner, scanner->at));
}

ALWAYS_INLINE bool json_starts_number(char first)
{
	return is_digit(first) || first == '-' || first == 'N' || first == 'I';
}

ALWAYS_INLINE bool json_expect(struct json_scanner *scanner, char wanted, enum json_error error)
{
	if (likely(*scanner->at == wanted) || json_peek(scanner) == wanted) {
		scanner->at++;
		return true;
	}
	json_fail(scanner, error, scanner->at);
	return false;
}

ALWAYS_INLINE struct json_string json_quoted(struct json_scanner *scanner, enum json_error error)
{
	if (!json_expect(scanner, '"', error))
		return (struct json_string){ { scanner->at, 0 }, false };

	const char *start = scanner->at;
	const char *end = json_unescaped_end(start);

	if (likely(*end == '"')) {
		scanner->at = end + 1;
		return (struct json_string){ str_between(start, end), false };
	}

	bool encoded = false;

	end = json_encoded_string_end(scanner, end, &encoded);
	return (struct json_string){ str_between(start, end ? end : start), encoded };
}

ALWAYS_INLINE struct json_string json_string(struct json_scanner *scanner)
{
	return json_quoted(scanner, JSON_EXPECTED_STRING);
}

/* The string's text, which is in `scratch` if it had to be decoded. */
ALWAYS_INLINE struct str json_text(struct json_string string, struct buffer *scratch)
{
	if (likely(!string.encoded))
		return string.raw;
	scratch->len = 0;
	json_decode(scratch, string.raw);
	return buffer_str(scratch);
}

static inline void json_append_text(struct buffer *out, struct json_string string)
{
	if (string.encoded)
		json_decode(out, string.raw);
	else
		buffer_append_str(out, string.raw);
}

/* The end of the digits that start an unsigned number, or NULL unless there are 1 to 18. */
ALWAYS_INLINE const char *json_whole_part(const char *start, uint64_t *value)
{
	if (*start == '0') {
		*value = 0;
		return likely(!is_digit(start[1])) ? start + 1 : NULL;
	}

	const char *end = decimal_take_digits(start, value);

	return likely((size_t)(end - start) - 1 < 18) ? end : NULL;
}

/* Returns the end of the unsigned integer at `start`, or NULL if it has a fraction or an exponent,
 * or is no number. */
ALWAYS_INLINE const char *json_plain_integer(const char *start, uint64_t *value)
{
	const char *end = json_whole_part(start, value);

	return likely(end && (*end == ',' || (*end != '.' && (*end | 0x20) != 'e'))) ? end : NULL;
}

ALWAYS_INLINE struct json_number json_number(struct json_scanner *scanner)
{
	json_peek(scanner);

	uint64_t value;
	const char *start = scanner->at, *end = json_whole_part(start, &value);
	bool is_integer = !end || *end != '.' || !is_digit(end[1]);

	if (!is_integer)
		end = decimal_take_digits(end + 1, &(uint64_t){ 0 });
	if (unlikely(!end || *end == '.' || (*end | 0x20) == 'e'))
		return json_slow_number(scanner);
	scanner->at = end;
	return (struct json_number){ str_between(start, end), is_integer,
				     is_integer ? (int64_t)value : 0 };
}

/* Enters an object or array. If it is empty, takes its closing bracket too and returns false. */
ALWAYS_INLINE bool json_enter(struct json_scanner *scanner, char open, char close)
{
	if (!json_expect(scanner, open, open == '{' ? JSON_EXPECTED_OBJECT : JSON_EXPECTED_ARRAY))
		return false;
	if (unlikely(scanner->depth == JSON_MAX_DEPTH)) {
		json_fail(scanner, JSON_TOO_DEEP, scanner->at - 1);
		return false;
	}
	if (json_peek(scanner) == close) {
		scanner->at++;
		return false;
	}
	scanner->depth++;
	return true;
}

/* After a value: true if another follows, else leaves the object or array. */
ALWAYS_INLINE bool json_continue(struct json_scanner *scanner, char close)
{
	if (likely(*scanner->at == ',') || json_peek(scanner) == ',') {
		scanner->at++;
		return true;
	}
	json_expect(scanner, close, JSON_EXPECTED_COMMA);
	scanner->depth--;
	return false;
}

/* Takes a key and its colon. */
ALWAYS_INLINE bool json_key(struct json_scanner *scanner, struct json_string *key)
{
	*key = json_quoted(scanner, JSON_EXPECTED_KEY);
	return json_expect(scanner, ':', JSON_EXPECTED_COLON);
}

/* `at` is just past a key. Takes the colon and returns the start of the value. */
ALWAYS_INLINE const char *json_past_colon(struct json_scanner *scanner, const char *at)
{
	if (unlikely(*at != ':') && *(at = json_past_space(scanner, at)) != ':') {
		json_fail(scanner, JSON_EXPECTED_COLON, at);
		return scanner->at;
	}
	return json_past_space(scanner, at + 1);
}

/* json_key() and json_continue() for a caller that keeps its position in a local variable, which is
 * faster than updating the scanner. They return the start of the value or of the next item, or NULL
 * where the others return false. */
ALWAYS_INLINE const char *json_key_at(struct json_scanner *scanner, const char *at,
				      struct json_string *key)
{
	const char *end = likely(*at == '"') ? json_unescaped_end(at + 1) : at;

	if (likely(*end == '"')) {
		*key = (struct json_string){ str_between(at + 1, end), false };
		return json_past_colon(scanner, end + 1);
	}
	scanner->at = at;
	return json_key(scanner, key) ? json_past_space(scanner, scanner->at) : NULL;
}

ALWAYS_INLINE const char *json_continue_at(struct json_scanner *scanner, const char *at, char close)
{
	if (*at == ',')
		return json_past_space(scanner, at + 1);
	if (likely(*at == close)) {
		scanner->at = at + 1;
		scanner->depth--;
		return NULL;
	}
	scanner->at = at;
	return json_continue(scanner, close) ? scanner->at : NULL;
}

/* The loop's body must take exactly one value. */
#define JSON_EACH_MEMBER(scanner, key)                                                       \
	for (bool more_ = json_enter(scanner, '{', '}'); more_ && json_key(scanner, &(key)); \
	     more_ = json_continue(scanner, '}'))

#define JSON_EACH_ITEM(scanner) \
	for (bool more_ = json_enter(scanner, '[', ']'); more_; more_ = json_continue(scanner, ']'))
