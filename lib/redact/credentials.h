/* lib/redact/credentials.h: the usual names of credentials, and what their values look like. */
#pragma once

#include "lib/redact/redaction.h"

ALWAYS_INLINE bool is_lower(char byte)
{
	return byte >= 'a' && byte <= 'z';
}

ALWAYS_INLINE bool is_upper(char byte)
{
	return byte >= 'A' && byte <= 'Z';
}

ALWAYS_INLINE bool is_alnum(char byte)
{
	return is_lower((char)(byte | 0x20)) || (byte >= '0' && byte <= '9');
}

/* `folded` is `key` in lower case and without punctuation. */
enum key_kind credential_kind(struct str key, struct str folded);
/* Whether `word` is one of `words`, which are in lower case and each end with a space. */
bool is_listed(struct str word, const char *words);
/* "--no-password" takes no value. */
bool is_switch(struct str option);
/* Whether it could be a word of a message or a small number, and not a generated credential. */
bool is_plain_word(struct str value);
/* Whether the value under a KEY_PASS or KEY_PWD is a password. */
bool is_password(enum key_kind kind, struct str value, bool beside_user);
