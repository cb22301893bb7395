#include "lib/base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <errno.h>
#include <pcre2.h>

#include "lib/base/alloc.h"

#define MAX_GROUPS 32
/* For backtracking, with the JIT or without. The JIT's stack takes memory only as far as it is
 * used. */
#define MAX_BACKTRACKING_BYTES (16 * MiB)
#define FIRST_STACK_BYTES (32 * KiB)
#define MAX_RESULT_BYTES (8 * MiB)
/* Our texts are valid UTF-8 already. */
#define REPLACE_OPTIONS                                                                \
	(PCRE2_NO_UTF_CHECK | PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_UNSET_EMPTY | \
	 PCRE2_SUBSTITUTE_OVERFLOW_LENGTH)

static int explain(struct error *error, int code)
{
	PCRE2_UCHAR text[256];

	pcre2_get_error_message(code, text, sizeof(text));
	return error_set(error, -EINVAL, "%s", (const char *)text);
}

int pattern_compile(struct str text, struct pattern **pattern, size_t *offset, struct error *error)
{
	int failure;
	pcre2_code *code =
		pcre2_compile((PCRE2_SPTR)text.data, text.len, PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C,
			      &failure, offset, NULL);

	if (!code)
		return explain(error, failure);
	pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
	*pattern = (struct pattern *)code;
	return 0;
}

void pattern_free(struct pattern *pattern)
{
	pcre2_code_free((pcre2_code *)pattern);
}

int pattern_check_replacement(const struct pattern *pattern, struct str replacement,
			      struct error *error)
{
	uint32_t groups;

	pcre2_pattern_info((const pcre2_code *)pattern, PCRE2_INFO_CAPTURECOUNT, &groups);
	if (groups >= MAX_GROUPS)
		return error_set(error, -EINVAL, "a pattern may have at most %d groups",
				 MAX_GROUPS - 1);
	for (const char *at = replacement.data; at < str_end(replacement); at++) {
		if (*at != '$' || (++at < str_end(replacement) && *at == '$'))
			continue;

		const char *digits = at + (*at == '{');
		char *end;
		unsigned long group = strtoul(digits, &end, 10);

		if (end == digits || group > groups || (*at == '{' && *end != '}'))
			return error_set(
				error, -EINVAL,
				"after $ comes the number of one of the pattern's %u groups; write $$ for a dollar sign",
				groups);
	}
	return 0;
}

static void prepare(struct matcher *matcher)
{
	if (matcher->data)
		return;
	matcher->data = pcre2_match_data_create(MAX_GROUPS, NULL);
	matcher->context = pcre2_match_context_create(NULL);
	pcre2_set_match_limit(matcher->context, PATTERN_MATCH_LIMIT);
	pcre2_set_heap_limit(matcher->context, MAX_BACKTRACKING_BYTES / KiB);
}

/* The JIT's own stack is 32 KiB, which a repeated group fills within 1,500 bytes of text. Returns a
 * larger one, which lasts for one text so that its memory is given back. */
static pcre2_jit_stack *enlarge_stack(struct matcher *matcher)
{
	pcre2_jit_stack *stack =
		pcre2_jit_stack_create(FIRST_STACK_BYTES, MAX_BACKTRACKING_BYTES, NULL);

	pcre2_jit_stack_assign(matcher->context, NULL, stack);
	return stack;
}

static void restore_stack(struct matcher *matcher, pcre2_jit_stack *stack)
{
	pcre2_jit_stack_assign(matcher->context, NULL, NULL);
	pcre2_jit_stack_free(stack);
}

static int match(const struct pattern *pattern, struct matcher *matcher, struct str text)
{
	return pcre2_match((const pcre2_code *)pattern, (PCRE2_SPTR)text.data, text.len, 0,
			   PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
}

static int substitute(const struct pattern *pattern, struct matcher *matcher, struct str text,
		      struct str replacement, struct buffer *out)
{
	PCRE2_SIZE len = text.len + 4 * replacement.len + 1;
	int result = PCRE2_ERROR_NOMEMORY;

	out->len = 0;
	for (int tries = 0;
	     tries < 2 && result == PCRE2_ERROR_NOMEMORY && len < text.len + MAX_RESULT_BYTES;
	     tries++)
		result = pcre2_substitute((const pcre2_code *)pattern, (PCRE2_SPTR)text.data,
					  text.len, 0, REPLACE_OPTIONS, matcher->data,
					  matcher->context, (PCRE2_SPTR)replacement.data,
					  replacement.len, (PCRE2_UCHAR *)buffer_room(out, len),
					  &len);
	if (result >= 0)
		out->len = len;
	return result;
}

enum pattern_result pattern_find(const struct pattern *pattern, struct matcher *matcher,
				 struct str text)
{
	prepare(matcher);

	int result = match(pattern, matcher, text);

	if (unlikely(result == PCRE2_ERROR_JIT_STACKLIMIT)) {
		pcre2_jit_stack *stack = enlarge_stack(matcher);

		result = match(pattern, matcher, text);
		restore_stack(matcher, stack);
	}
	return result >= 0                     ? PATTERN_YES
	       : result == PCRE2_ERROR_NOMATCH ? PATTERN_NO
					       : PATTERN_GAVE_UP;
}

enum pattern_result pattern_replace(const struct pattern *pattern, struct matcher *matcher,
				    struct str text, struct str replacement, struct buffer *out)
{
	enum pattern_result found = pattern_find(pattern, matcher, text);

	if (found != PATTERN_YES)
		return found;

	int result = substitute(pattern, matcher, text, replacement, out);

	if (unlikely(result == PCRE2_ERROR_JIT_STACKLIMIT)) {
		pcre2_jit_stack *stack = enlarge_stack(matcher);

		result = substitute(pattern, matcher, text, replacement, out);
		restore_stack(matcher, stack);
	}
	return result < 0 ? PATTERN_GAVE_UP : PATTERN_YES;
}

void matcher_free(struct matcher *matcher)
{
	pcre2_match_data_free(matcher->data);
	pcre2_match_context_free(matcher->context);
	*matcher = (struct matcher){ 0 };
}
