/* lib/base/pattern.h: PCRE2 regular expressions, with a limit on the work of one match.
 *
 * A pattern may be shared between threads; a matcher may not. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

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

struct pattern;

/* On failure, `offset` is where the mistake is in `text`. */
int pattern_compile(struct str text, struct pattern **pattern, size_t *offset, struct error *error);
void pattern_free(struct pattern *pattern);
/* Fails if `replacement` names a group that the pattern lacks. */
int pattern_check_replacement(const struct pattern *pattern, struct str replacement,
			      struct error *error);

enum pattern_result pattern_find(const struct pattern *pattern, struct matcher *matcher,
				 struct str text);
/* On PATTERN_YES, `out` holds the text with every match replaced. `$1` is the first group. */
enum pattern_result pattern_replace(const struct pattern *pattern, struct matcher *matcher,
				    struct str text, struct str replacement, struct buffer *out);
void matcher_free(struct matcher *matcher);
