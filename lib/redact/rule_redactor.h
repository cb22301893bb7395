/* lib/redact/rule_redactor.h: the redactor that applies a redaction, for one thread. */
#pragma once

#include "lib/redact/search.h"

struct rule_redactor {
	struct redactor redactor;
	const struct redaction *redaction;
	struct secret_search search;
	struct matcher matcher;
	struct buffer texts[2]; /* each step reads one and writes the other */
};

/* Returns the redactor, or NULL if nothing is to be redacted. */
struct redactor *rule_redactor_init(struct rule_redactor *rule_redactor,
				    const struct redaction *redaction);
void rule_redactor_free(struct rule_redactor *rule_redactor);
