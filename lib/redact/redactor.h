/* lib/redact/redactor.h: the screen that applies a redaction, for one thread. */
#pragma once

#include "lib/redact/search.h"

struct redactor {
	struct screen screen;
	const struct redaction *redaction;
	struct secret_search search;
	struct matcher matcher;
	struct buffer texts[2]; /* each step reads one and writes the other */
};

/* Returns the screen, or NULL if nothing is to be redacted. */
struct screen *redactor_init(struct redactor *redactor, const struct redaction *redaction);
void redactor_free(struct redactor *redactor);
