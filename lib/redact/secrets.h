/* lib/redact/secrets.h: finds the secrets that stand inside a text, such as a URL. */
#pragma once

#include "lib/redact/redaction.h"

/* Finds the next secret at or after `at`. Its `data` is NULL if there is none. */
typedef struct str secret_finder(const struct redaction *redaction, struct str text,
				 const char *at);

/* One for each form, then NULL. */
extern secret_finder *const secret_finders[];

/* False for most texts, in which no finder would find anything. */
bool may_hold_secrets(struct str text);
