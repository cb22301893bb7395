/* lib/sourcemap/tokens.h: a window of tokens that slides over JavaScript or TypeScript source.
 *
 * It knows only as much of the language as finding a function's name takes. */
#pragma once

#include "lib/sourcemap/text_cursor.h"

/* How many tokens can be seen on each side of the one that was sought. */
#define TOKENS_REACH 192
#define TOKEN_MAX_BYTES 110
#define TOKENS_MAX_NESTING 16

enum token_kind {
	TOKEN_NONE, /* outside the text or the window */
	TOKEN_WORD,
	TOKEN_STRING,
	TOKEN_PUNCTUATION,
	TOKEN_OTHER,       /* a template, a regular expression, or what is too long to be a name */
	TOKEN_CONSTRUCTOR, /* its text is the name of its class, if that has one */
};

struct token {
	text_position start, end;
	uint8_t kind, len;
	char text[TOKEN_MAX_BYTES];
};

struct tokens {
	struct text_cursor cursor;
	struct token ring[2 * TOKENS_REACH];
	int64_t count, sought;

	/* The open classes and the open ${ of templates, innermost last. */
	struct scope {
		uint64_t depth; /* of braces, inside it */
		bool is_template;
		struct token name;
	} scopes[TOKENS_MAX_NESTING];
	size_t scope_count;
	uint64_t depth;
	bool awaits_class_body;
	struct token class_name;
};

/* The caller frees the result. */
struct tokens *tokens_new(struct text_cursor cursor);
/* Returns the number of the first token that ends after `position`, which may not go backwards. */
int64_t tokens_seek(struct tokens *tokens, text_position position);
const struct token *tokens_at(const struct tokens *tokens, int64_t number);
/* Whether it is one of these words or punctuation marks, which spaces separate. */
bool tokens_is(const struct tokens *tokens, int64_t number, const char *choices);

static inline struct str token_text(const struct token *token)
{
	return (struct str){ token->text, token->len };
}
