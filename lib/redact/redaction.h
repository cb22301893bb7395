/* lib/redact/redaction.h: what counts as secret. Once made, it may be shared between threads. */
#pragma once

#include "lib/base/pattern.h"
#include "lib/model/screen.h"

/* A zeroed one redacts nothing. */
struct redaction {
	bool credentials; /* the usual ones */
	char **keys;
	size_t key_count, key_capacity;
	/* A tree of the paths' parts; the one at SCREEN_TOP is "args". */
	struct path_part {
		char *key;
		screen_place parent;
		bool is_secret;
	} * parts;
	size_t part_count, part_capacity;
	struct pattern **patterns;
	size_t pattern_count;
};

/* A key at any depth, or if it starts with "args." a path. */
void redaction_add_key(struct redaction *redaction, const char *key);
/* Takes over the pattern. */
void redaction_add_pattern(struct redaction *redaction, struct pattern *pattern);
bool redaction_is_empty(const struct redaction *redaction);
void redaction_free(struct redaction *redaction);

/* Letter case and punctuation do not matter: "X-Api-Key" is "x_api_key". */
bool redaction_is_secret_key(const struct redaction *redaction, struct str key);
/* The same for a parameter of a URL, which has a few more usual names. */
bool redaction_is_secret_parameter(const struct redaction *redaction, struct str name);
/* As `descend` of a screen. A key with dots stands for as many parts of a path. */
screen_place redaction_descend(const struct redaction *redaction, screen_place place,
			       struct str key, bool *plain);
