/* lib/redact/keys.h: reads the key before a separator, and classifies its context. */
#pragma once

#include "lib/redact/scan.h"

struct key {
	struct str name;
	enum key_kind kind;
	const char *start; /* with its quote or bracket */
	bool is_quoted;
};

static inline const char *before_blanks(const char *at)
{
	while (is_blank(at[-1]))
		at--;
	return at;
}

static inline const char *before_backslashes(const char *at)
{
	while (at[-1] == '\\')
		at--;
	return at;
}

static inline bool is_header(enum key_kind kind)
{
	return kind == KEY_COOKIE || kind == KEY_AUTHORIZATION;
}

/* The key that ends at `end`: password, "password", [password] or ["password"]. */
struct key key_before(const struct scan *scan, const char *end);
/* `value` is where the value starts. */
struct value_syntax key_value_syntax(struct scan *scan, const struct key *key,
				     const char *separator, const char *value);
/* Whether "KEY: " may be part of a message, a location or a name: "unexpected token: }",
 * "token:refresh". The value is then secret only if it looks generated. */
bool key_is_doubtful(const struct scan *scan, const struct key *key, const char *colon,
		     struct value_syntax syntax);
/* "token.js:12" and "/run/secret:ro" hold no key. */
bool key_is_location(const struct scan *scan, const struct key *key, const char *colon);
/* "token.length" is a property of a secret, and is not secret itself. */
bool key_is_property(struct str name);
/* PHP prints a member as [password:protected] => VALUE. Returns the arrow, or `colon`. */
const char *key_past_visibility(const char *colon);
