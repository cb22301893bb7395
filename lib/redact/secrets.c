#include "lib/redact/secrets.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/bytes16.h"

#define MAX_NAME_BYTES 128
#define BEARER "Bearer "
#define VALUE_ENDS "&#\" \t\r\n"

typedef uint8_t bytes32 __attribute__((vector_size(32)));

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

static bool has_at(struct str text, const char *at, const char *word)
{
	return at >= text.data && (size_t)(str_end(text) - at) >= strlen(word) &&
	       !strncasecmp(at, word, strlen(word));
}

static struct str name_before(struct str text, const char *end, const char *punctuation)
{
	const char *name = end;

	while (name > text.data && end - name < MAX_NAME_BYTES &&
	       (isalnum((unsigned char)name[-1]) || name[-1] & 0x80 ||
		is_one_of(name[-1], punctuation)))
		name--;
	return str_between(name, end);
}

static bool names_secret(const struct redaction *redaction, struct str name, bool in_query)
{
	return redaction_is_secret_key(redaction, name) ||
	       (in_query && redaction_is_secret_parameter(redaction, name));
}

static bool name_ends_with(struct str text, struct str name, const char *word)
{
	return name.len >= strlen(word) && has_at(text, str_end(name) - strlen(word), word);
}

/* The values of these hold spaces: "Bearer x", "a=1; b=2". */
static bool is_secret_header(struct str text, struct str name)
{
	return name_ends_with(text, name, "cookie") || name_ends_with(text, name, "authorization");
}

/* What stands in quotes at `at`, or else up to one of `stops`. */
static struct str value_at(struct str text, const char *at, const char *stops)
{
	const char *end = str_end(text);

	if (at == end || !is_one_of(*at, "\"'"))
		return str_between(at, skip_until(at, end, stops));

	const char *close = at + 1;

	while (close < end && *close != *at)
		close += *close == '\\' && close + 1 < end ? 2 : 1;
	return str_between(at + 1, close);
}

/* NAME=VALUE, in a query or anywhere else. The short names count only in a query. */
static struct str find_parameter(const struct redaction *redaction, struct str text, const char *at)
{
	for (; (at = memchr(at, '=', (size_t)(str_end(text) - at))); at++) {
		struct str name = name_before(text, at, "-_.%[]");
		bool in_query = name.data > text.data && is_one_of(name.data[-1], "?&#;");

		if (!names_secret(redaction, name, in_query))
			continue;

		struct str value = value_at(text, at + 1,
					    is_secret_header(text, name) ? "&\"\r\n" : VALUE_ENDS);

		if (value.len)
			return value;
	}
	return (struct str){ 0 };
}

/* Whether ?, & or # stands at `at`, as an escape that begins with `percent`. */
static bool has_escaped_separator(struct str text, const char *at, struct str percent)
{
	const char *code = at + percent.len;

	return str_starts_with(str_between(at, str_end(text)), percent.len == 1 ? "%" : "%25") &&
	       (has_at(text, code, "3f") || has_at(text, code, "26") || has_at(text, code, "23"));
}

/* NAME%3DVALUE: a parameter of a URL that is itself a parameter, once or twice over. */
static struct str find_escaped_parameter(const struct redaction *redaction, struct str text,
					 const char *at)
{
	for (; (at = memchr(at, '%', (size_t)(str_end(text) - at))); at++) {
		struct str percent = { at, has_at(text, at, "%25") ? 3 : 1 };

		if (!has_at(text, str_end(percent), "3d"))
			continue;

		struct str name = name_before(text, at, "-_.");
		bool follows_escape = name.data > text.data && name.data[-1] == '%';
		bool in_query =
			follows_escape && has_escaped_separator(text, name.data - 1, percent);

		if (follows_escape)
			name = str_after(name, MIN(name.len, percent.len + 1));
		if (!names_secret(redaction, name, in_query))
			continue;

		const char *value = str_end(percent) + 2, *end = value;

		while (end < str_end(text) && !is_one_of(*end, VALUE_ENDS) &&
		       !has_escaped_separator(text, end, percent))
			end++;
		if (end > value)
			return str_between(value, end);
	}
	return (struct str){ 0 };
}

/* A header line, "password: VALUE", or "NAME": VALUE in a JSON body. */
static struct str find_labelled(const struct redaction *redaction, struct str text, const char *at)
{
	for (; (at = memchr(at, ':', (size_t)(str_end(text) - at))); at++) {
		bool is_member = at > text.data && at[-1] == '"';
		bool is_spaced = has_at(text, at, ": ");

		if (!is_member && !is_spaced)
			continue;

		struct str name = name_before(text, at - is_member, "-_.");
		const char *start = at + 1 + is_spaced;
		bool is_word = !is_member && !is_secret_header(text, name);

		/* In a message, "token: " and the like are seldom followed by a secret. */
		if ((is_word && !name_ends_with(text, name, "password")) ||
		    !redaction_is_secret_key(redaction, name))
			continue;

		struct str value = value_at(text, start,
					    is_word                    ? VALUE_ENDS
					    : !is_member               ? "\"'\r\n"
					    : has_at(text, start, "[") ? "]"
					    : has_at(text, start, "{") ? "}"
								       : ",}]");

		if (value.len)
			return value;
	}
	return (struct str){ 0 };
}

/* --NAME VALUE, on a command line. */
static struct str find_option(const struct redaction *redaction, struct str text, const char *at)
{
	while ((at = memmem(at, (size_t)(str_end(text) - at), "--", 2))) {
		const char *start = at + 2;

		at = skip_until(start, str_end(text), "= \t\r\n");
		if (!has_at(text, at, " ") || has_at(text, at, " -") ||
		    !redaction_is_secret_key(redaction, str_between(start, at)))
			continue;

		struct str value = value_at(text, at + 1, "\" \t\r\n");

		if (value.len)
			return value;
	}
	return (struct str){ 0 };
}

/* The value of an Authorization header, under whatever key. */
static struct str find_bearer(const struct redaction *redaction, struct str text, const char *at)
{
	return redaction->credentials && at == text.data && text.len > strlen(BEARER) &&
			       str_starts_with(text, BEARER)
		       ? str_after(text, strlen(BEARER))
		       : (struct str){ 0 };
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

secret_finder *const secret_finders[] = { find_url_password,
					  find_parameter,
					  find_escaped_parameter,
					  find_labelled,
					  find_option,
					  find_bearer,
					  NULL };

/* A macro, for either width. */
#define MARKS(here, next)                                                        \
	(((here) == '=') | ((here) == '@') | ((here) == '%') | ((here) == '"') | \
	 (((here) == ':') & ((next) == ' ')) | (((here) == '-') & ((next) == '-')))

WIDE_CLONES static bool long_text_has_marks(struct str text)
{
	const char *last = str_end(text) - sizeof(bytes32) - 1;
	bytes32 here, next, marks = { 0 };
	uint64_t words[4];

	for (const char *at = text.data;; at = MIN(at + sizeof(here), last)) {
		memcpy(&here, at, sizeof(here));
		memcpy(&next, at + 1, sizeof(next));
		marks |= (bytes32)MARKS(here, next);
		if (at == last)
			break;
	}
	memcpy(words, &marks, sizeof(words));
	return words[0] | words[1] | words[2] | words[3];
}

/* Every other form than a bearer's has a mark before its last byte, so that byte need not be looked
 * at. */
bool may_hold_secrets(struct str text)
{
	/* As in "k=v". */
	if (text.len < 4)
		return text.len == 3 && text.data[1] == '=';
	if (str_starts_with(text, BEARER))
		return true;
	if (text.len > sizeof(bytes32))
		return long_text_has_marks(text);
	if (text.len > sizeof(bytes16)) {
		const char *tail = str_end(text) - sizeof(bytes16) - 1;
		bytes16 first = load_bytes16(text.data), after_first = load_bytes16(text.data + 1);
		bytes16 last = load_bytes16(tail), after_last = load_bytes16(tail + 1);

		return bytes16_bits((bytes16)(MARKS(first, after_first) | MARKS(last, after_last)));
	}

	uint64_t words[2] = {
		text.len >= 8 ? load_u64(text.data) : load_u32(text.data),
		text.len >= 8 ? load_u64(str_end(text) - 8) : load_u32(str_end(text) - 4),
	};
	bytes16 ends = load_bytes16(words);

	return bytes16_bits((bytes16)(MARKS(ends, ends) | (ends == ':')));
}
