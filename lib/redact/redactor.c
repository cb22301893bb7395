#include "lib/redact/redactor.h"

#include <ctype.h>

#define MAX_PARAMETER_BYTES 128

static struct buffer *other_buffer(struct redactor *redactor, struct str text)
{
	struct buffer *other = &redactor->texts[text.data == redactor->texts[0].data];

	buffer_reset(other, MiB);
	return other;
}

static bool is_one_of(char byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

static const char *skip_until(const char *at, const char *end, const char *stops)
{
	while (at < end && !is_one_of(*at, stops))
		at++;
	return at;
}

/* Finds the next secret at or after `at`. Its `data` is NULL if there is none. */
typedef struct str secret_finder(const struct redaction *redaction, struct str text,
				 const char *at);

/* NAME=VALUE, in a query or anywhere else. The short names count only in a query. */
static struct str find_parameter(const struct redaction *redaction, struct str text, const char *at)
{
	for (; (at = memchr(at, '=', (size_t)(str_end(text) - at))); at++) {
		const char *name = at;

		while (name > text.data && at - name < MAX_PARAMETER_BYTES &&
		       (isalnum((unsigned char)name[-1]) || name[-1] & 0x80 ||
			is_one_of(name[-1], "-_.%[]")))
			name--;

		bool in_query = name > text.data && is_one_of(name[-1], "?&#");

		if (!redaction_is_secret_key(redaction, str_between(name, at)) &&
		    !(in_query && redaction_is_secret_parameter(redaction, str_between(name, at))))
			continue;

		char quote[2] = { at + 1 < str_end(text) && (at[1] == '"' || at[1] == '\'')
					  ? at[1]
					  : '\0' };
		const char *value = at + 1 + (*quote != '\0');
		const char *end = skip_until(value, str_end(text), *quote ? quote : "&#\" \t\r\n");

		if (end > value)
			return str_between(value, end);
	}
	return (struct str){ 0 };
}

/* SCHEME://USER:PASSWORD@HOST */
static struct str find_url_password(const struct redaction *redaction, struct str text,
				    const char *at)
{
	while (redaction->credentials &&
	       (at = memmem(at, (size_t)(str_end(text) - at), "://", 3))) {
		const char *start = at + 3;

		at = skip_until(start, str_end(text), "/?#\" \t\r\n");

		const char *host = memrchr(start, '@', (size_t)(at - start));
		const char *colon = host ? memchr(start, ':', (size_t)(host - start)) : NULL;

		if (colon)
			return str_between(colon + 1, host);
	}
	return (struct str){ 0 };
}

static struct str replace_found(struct redactor *redactor, struct str text, secret_finder *find)
{
	struct str secret = find(redactor->redaction, text, text.data);
	const char *done = text.data;

	if (!secret.data)
		return text;

	struct buffer *out = other_buffer(redactor, text);

	for (; secret.data; secret = find(redactor->redaction, text, done)) {
		buffer_append_str(out, str_between(done, secret.data));
		buffer_append_str(out, STR(SCREEN_REPLACEMENT));
		done = str_end(secret);
	}
	buffer_append_str(out, str_between(done, str_end(text)));
	return buffer_str(out);
}

/* Neither search above is worth making without one of these, and they are rare. */
ALWAYS_INLINE bool has_equals_or_at(struct str text)
{
	return memchr(text.data, '=', text.len) || memchr(text.data, '@', text.len);
}

static struct str rewrite(struct screen *screen, struct str text)
{
	struct redactor *redactor = CONTAINER_OF(screen, struct redactor, screen);
	const struct redaction *redaction = redactor->redaction;

	if (has_equals_or_at(text))
		text = replace_found(redactor, replace_found(redactor, text, find_url_password),
				     find_parameter);
	for (size_t i = 0; i < redaction->pattern_count; i++) {
		struct buffer *out = other_buffer(redactor, text);
		enum pattern_result result =
			pattern_replace(redaction->patterns[i], &redactor->matcher, text,
					STR(SCREEN_REPLACEMENT), out);

		/* What could not be searched may hold anything. */
		if (result == PATTERN_GAVE_UP)
			return STR(SCREEN_REPLACEMENT);
		if (result == PATTERN_YES)
			text = buffer_str(out);
	}
	return text;
}

static screen_place descend(struct screen *screen, screen_place place, struct str key, bool *plain)
{
	return redaction_descend(CONTAINER_OF(screen, struct redactor, screen)->redaction, place,
				 key, plain);
}

struct screen *redactor_init(struct redactor *redactor, const struct redaction *redaction)
{
	*redactor = (struct redactor){ .screen = { rewrite, descend }, .redaction = redaction };
	return redaction_is_empty(redaction) ? NULL : &redactor->screen;
}

void redactor_free(struct redactor *redactor)
{
	matcher_free(&redactor->matcher);
	buffer_free(&redactor->texts[0]);
	buffer_free(&redactor->texts[1]);
}
