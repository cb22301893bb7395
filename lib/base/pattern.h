/* lib/base/pattern.h: PCRE2 regular expressions, with a limit on the work of one match.
 *
 * A pattern may be shared between threads; a matcher may not. */
#pragma once

#include "lib/base/buffer.h"

#define PATTERN_MATCH_LIMIT 100000

enum pattern_result {
	PATTERN_NO,
	PATTERN_YES,
	PATTERN_GAVE_UP
};

/* The working memory of one thread's matches. Zero it before use. */
struct matcher {
	void *data, *context;
};

/* Returns NULL after setting `problem`, to be freed, and the offset in `text` that it concerns. */
struct pattern *pattern_compile(struct str text, char **problem, size_t *offset);
void pattern_free(struct pattern *pattern);
/* NULL if `replacement` suits the pattern, else what is wrong, to be freed. */
char *pattern_check_replacement(const struct pattern *pattern, struct str replacement);

enum pattern_result pattern_find(const struct pattern *pattern, struct matcher *matcher,
				 struct str text);
/* On PATTERN_YES, `out` holds the text with every match replaced. `$1` is the first group. */
enum pattern_result pattern_replace(const struct pattern *pattern, struct matcher *matcher,
				    struct str text, struct str replacement, struct buffer *out);
void matcher_free(struct matcher *matcher);
