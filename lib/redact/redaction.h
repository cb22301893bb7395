/* lib/redact/redaction.h: what counts as secret. Once made, it may be shared between threads. */
#pragma once

#include "lib/base/pattern.h"
#include "lib/model/redactor.h"
#include "lib/redact/credentials.h"

/* A zeroed redaction redacts nothing. */
struct redaction {
	bool credentials; /* redact the built-in list of credentials */
	char **keys;
	size_t key_count, key_capacity;
	/* A tree of the paths' parts; the one at ARG_PATH_TOP is "args". */
	struct path_part {
		char *key;
		arg_path parent;
		bool is_secret;
	} * parts;
	size_t part_count, part_capacity;
	struct pattern **patterns;
	size_t pattern_count;
};

/* Adds a key that is secret at any depth, or a path if it starts with "args.". */
void redaction_add_key(struct redaction *redaction, const char *key);
/* Takes ownership of the pattern. */
void redaction_add_pattern(struct redaction *redaction, struct pattern *pattern);
bool redaction_is_empty(const struct redaction *redaction);
void redaction_free(struct redaction *redaction);

/* Letter case and punctuation do not matter: "X-Api-Key" is "x_api_key". */
enum key_kind redaction_kind_of_word(const struct redaction *redaction, struct str key);
/* The same, but each part between dots counts too. */
enum key_kind redaction_kind_of_key(const struct redaction *redaction, struct str key);
/* For a string that may name the value beside it, as in ["Cookie", "a=1"]. KEY_PLAIN unless it
 * names a secret. */
enum key_kind redaction_kind_of_label(const struct redaction *redaction, struct str text);
/* Implements a redactor's `descend`. A key with dots counts as several parts of a path. */
arg_path redaction_descend(const struct redaction *redaction, arg_path place, struct str key,
			   bool *plain);
