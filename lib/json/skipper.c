#include "lib/json/skipper.h"

#include "lib/base/decimal.h"
#include "lib/json/unescaped.h"

/* How many spaces a look-ahead skips between two tokens. */
#define MAX_SPACES 8

enum answer {
	NO,
	YES,
	NOT_YET
};

static const char *finish(struct json_skipper *skipper, const char *at)
{
	skipper->done = true;
	return at;
}

static bool is_space(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

static const char *past_spaces(const char *at)
{
	for (int i = 0; i < MAX_SPACES && is_space(*at); i++)
		at++;
	return at;
}

static enum answer answer_at(const char *at, const char *end, bool matches)
{
	return matches ? YES : at == end ? NOT_YET : NO;
}

/* Whether the quote at `at` starts one of `keys`, followed by a colon. */
static enum answer starts_key(const char *at, const char *end, const char *const *keys)
{
	for (; *keys; keys++) {
		const char *next = at + 1, *key = *keys;

		for (; *key && *next == *key; key++)
			next++;
		if (next == end)
			return NOT_YET;
		if (!*key && *next == '"') {
			next = past_spaces(next + 1);
			return answer_at(next, end, *next == ':');
		}
	}
	return NO;
}

/* Whether the brace at `at`, which follows a comma, starts the next object of the outer array.
 * Inside a string, `{"` and a letter mean that the string lacks its closing quote. */
static enum answer starts_next_object(const struct json_skipper *skipper, const char *at,
				      const char *end)
{
	if (!skipper->in_string)
		return skipper->depth && skipper->depth <= 64 && !(skipper->arrays & 1) ? YES : NO;
	at = past_spaces(at + 1);
	if (*at != '"')
		return answer_at(at, end, false);
	return answer_at(at + 1, end, (unsigned)(at[1] | 0x20) - 'a' < 26);
}

static bool starts_next_line_object(const struct json_skipper *skipper)
{
	/* Some pretty-printers put a member's brace on the line after its colon. */
	return skipper->ends_at_line_object && skipper->at_line_start &&
	       skipper->indent <= skipper->max_indent &&
	       (skipper->last_token != ':' || skipper->max_indent == UINT64_MAX);
}

/* Whether the value is cut off at `at`, because the next event or a document's key starts there. */
static enum answer is_cut_off(const struct json_skipper *skipper, const char *at, const char *end)
{
	if (*at == '"' && skipper->ends_at_keys && (skipper->damaged || skipper->in_string) &&
	    !skipper->escaped)
		return starts_key(at, end, skipper->ends_at_keys);
	if (*at == '{' && starts_next_line_object(skipper))
		return YES;
	if (*at == '{' && skipper->ends_at_next_object && skipper->last_byte == ',')
		return starts_next_object(skipper, at, end);
	return NO;
}

static void follow_string(struct json_skipper *skipper, char byte)
{
	if (skipper->escaped) {
		skipper->escaped = false;
		skipper->hex_digits_due = byte == 'u' ? 4 : 0;
		skipper->unescaped = !byte || !strchr("\"\\/bfnrtu", byte);
	} else if (skipper->hex_digits_due && hex_digit(byte) >= 0) {
		skipper->hex_digits_due--;
	} else {
		skipper->unescaped |= skipper->hex_digits_due > 0;
		skipper->hex_digits_due = 0;
		skipper->escaped = byte == '\\' && !skipper->unescaped;
		skipper->after_quote = byte == '"';
		skipper->in_string = byte != '"';
	}
}

/* Decides whether the last quote closed its string. `byte` is the next one that is not a space. */
static void resolve_quote(struct json_skipper *skipper, char byte)
{
	skipper->after_quote = false;
	skipper->in_string = byte != ',' && byte != ':' && byte != '}' && byte != ']';
	skipper->damaged |= skipper->in_string;
}

/* A brace also closes the arrays that were left open inside its object. */
static void follow_closing(struct json_skipper *skipper, char byte)
{
	bool was_array;

	do {
		was_array = skipper->arrays & 1;
		skipper->arrays >>= 1;
	} while (--skipper->depth && was_array && byte == '}');
}

/* Returns where the value ends, or NULL. */
static const char *follow_token(struct json_skipper *skipper, const char *at)
{
	char byte = *at;
	bool closes = byte == '}' || byte == ']';

	/* A string, number or literal ends at its container's comma or closing bracket. */
	if (!skipper->depth && skipper->last_token && (closes || byte == ','))
		return at;
	if (closes && skipper->depth)
		follow_closing(skipper, byte);
	if (closes && !skipper->depth)
		return at + 1;
	if (byte == '{' || byte == '[') {
		skipper->depth++;
		skipper->arrays = skipper->arrays << 1 | (byte == '[');
	}
	skipper->in_string = byte == '"';
	skipper->unescaped = skipper->at_line_start = false;
	skipper->last_token = byte;
	return NULL;
}

static void follow_newline(struct json_skipper *skipper)
{
	skipper->in_string = skipper->after_quote = skipper->escaped = false;
	skipper->hex_digits_due = 0;
	skipper->at_line_start = true;
	skipper->indent = 0;
}

const char *json_skipper_run(struct json_skipper *skipper, const char *at, const char *end,
			     bool last)
{
	for (; at < end; at++) {
		if (skipper->in_string && !skipper->escaped && !skipper->hex_digits_due &&
		    !skipper->ends_at_next_object && (at = json_unescaped_end(at)) == end)
			break;
		if (*at == '\n') {
			if (skipper->ends_with_line || !skipper->depth)
				return finish(skipper, at);
			follow_newline(skipper);
			continue;
		}
		if (is_space(*at) && !skipper->in_string) {
			skipper->indent++;
			continue;
		}
		if (skipper->after_quote)
			resolve_quote(skipper, *at);

		enum answer cut_off = is_cut_off(skipper, at, end);
		const char *value_end;

		if (cut_off == NOT_YET && !last)
			break;
		if (cut_off == YES) {
			skipper->at_key = *at == '"';
			skipper->damaged = true;
			return finish(skipper, at);
		}
		if (skipper->in_string)
			follow_string(skipper, *at);
		else if (!skipper->is_text && (value_end = follow_token(skipper, at)))
			return finish(skipper, value_end);
		if (!is_space(*at))
			skipper->last_byte = *at;
	}
	return at;
}
