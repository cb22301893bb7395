#include "lib/sourcemap/tokens.h"

#include "lib/base/alloc.h"

struct tokens *tokens_new(struct text_cursor cursor)
{
	struct tokens *tokens = must_alloc(sizeof(*tokens));

	tokens->cursor = cursor;
	return tokens;
}

const struct token *tokens_at(const struct tokens *tokens, int64_t number)
{
	static const struct token none;
	const int64_t size = COUNT_OF(tokens->ring);

	return number < 0 || number >= tokens->count || number < tokens->count - size
		       ? &none
		       : &tokens->ring[number % size];
}

bool tokens_is(const struct tokens *tokens, int64_t number, const char *choices)
{
	const struct token *token = tokens_at(tokens, number);

	return (token->kind == TOKEN_WORD || token->kind == TOKEN_PUNCTUATION) &&
	       word_is_in(token_text(token), choices);
}

static void take_byte(struct text_cursor *cursor, struct token *token)
{
	if (token->len < TOKEN_MAX_BYTES)
		token->text[token->len++] = (char)cursor->byte;
	else
		token->kind = TOKEN_OTHER;
	text_cursor_advance(cursor);
}

static bool is_in_line(const struct text_cursor *cursor)
{
	return cursor->byte != BYTE_STREAM_END && cursor->byte != '\n' && cursor->byte != '\r';
}

/* A string or a regular expression. It ends with its line at the latest, so that an apostrophe in
 * JSX text misleads no further. */
static void take_quoted(struct text_cursor *cursor, struct token *token, int quote)
{
	for (bool in_class = false; is_in_line(cursor) && (in_class || cursor->byte != quote);) {
		if (quote == '/' && (cursor->byte == '[' || cursor->byte == ']'))
			in_class = cursor->byte == '[';
		if (cursor->byte == '\\')
			text_cursor_advance(cursor);
		take_byte(cursor, token);
	}
	text_cursor_advance(cursor);
}

static void open_scope(struct tokens *tokens, bool is_template)
{
	if (tokens->scope_count < TOKENS_MAX_NESTING)
		tokens->scopes[tokens->scope_count++] =
			(struct scope){ tokens->depth, is_template, tokens->class_name };
}

/* The scope whose own braces are the innermost, or NULL. */
static const struct scope *current_scope(const struct tokens *tokens)
{
	const struct scope *end = tokens->scopes + tokens->scope_count;

	return tokens->scope_count && end[-1].depth == tokens->depth ? end - 1 : NULL;
}

/* Up to the template's end, or its next ${. */
static void take_template(struct tokens *tokens, struct token *token)
{
	struct text_cursor *cursor = &tokens->cursor;

	token->kind = TOKEN_OTHER;
	for (int byte; (byte = cursor->byte) != BYTE_STREAM_END;) {
		text_cursor_advance(cursor);
		if (byte == '`')
			return;
		if (byte == '\\') {
			text_cursor_advance(cursor);
		} else if (byte == '$' && cursor->byte == '{') {
			text_cursor_advance(cursor);
			tokens->depth++;
			open_scope(tokens, true);
			return;
		}
	}
}

static void skip_comment(struct text_cursor *cursor)
{
	if (cursor->byte == '/') {
		while (is_in_line(cursor))
			text_cursor_advance(cursor);
		return;
	}
	text_cursor_advance(cursor);
	do
		text_cursor_advance(cursor);
	while (cursor->byte != BYTE_STREAM_END &&
	       (cursor->byte != '/' || (cursor->earlier & 0xff) != '*'));
	text_cursor_advance(cursor);
}

static bool expects_operand(const struct tokens *tokens)
{
	return tokens_is(tokens, tokens->count - 1,
			 "( , = : [ ! & | ? { ; => == return typeof case");
}

static void follow_braces(struct tokens *tokens, struct token *token)
{
	const struct scope *scope = current_scope(tokens);

	if (*token->text == '{') {
		tokens->depth++;
		/* The braces of a type in a class's heading are not its body. */
		if (tokens->awaits_class_body &&
		    !tokens_is(tokens, tokens->count - 1, "< , ( = : | & extends")) {
			tokens->awaits_class_body = false;
			open_scope(tokens, false);
		}
	} else if (*token->text == '}') {
		tokens->depth--;
		tokens->scope_count -= scope != NULL;
		if (scope && scope->is_template)
			take_template(tokens, token);
	}
}

static void follow_classes(struct tokens *tokens, struct token *word)
{
	const struct scope *scope = current_scope(tokens);
	int64_t last = tokens->count - 1;

	if (str_is(token_text(word), "class") && !tokens_is(tokens, last, ".")) {
		tokens->awaits_class_body = true;
		tokens->class_name =
			*tokens_at(tokens, tokens_is(tokens, last, "=") ? last - 1 : -1);
	} else if (tokens->awaits_class_body && tokens_is(tokens, last, "class")) {
		if (!word_is_in(token_text(word), "extends implements"))
			tokens->class_name = *word;
	} else if (str_is(token_text(word), "constructor") && scope && !scope->is_template) {
		word->kind = TOKEN_CONSTRUCTOR;
		word->len = scope->name.kind == TOKEN_WORD ? scope->name.len : 0;
		memcpy(word->text, scope->name.text, word->len);
	}
}

/* False for a comment. */
static bool take_token(struct tokens *tokens, struct token *token)
{
	struct text_cursor *cursor = &tokens->cursor;
	int first = cursor->byte;

	token->start = cursor->position;
	token->len = 0;
	token->kind = is_word_byte(first) ? TOKEN_WORD : TOKEN_PUNCTUATION;
	take_byte(cursor, token);
	if (token->kind == TOKEN_WORD) {
		while (is_word_byte(cursor->byte))
			take_byte(cursor, token);
		follow_classes(tokens, token);
	} else if (first == '/' && (cursor->byte == '/' || cursor->byte == '*')) {
		skip_comment(cursor);
		return false;
	} else if (first == '"' || first == '\'' || (first == '/' && expects_operand(tokens))) {
		token->kind = first == '/' ? TOKEN_OTHER : TOKEN_STRING;
		token->len = 0;
		take_quoted(cursor, token, first);
	} else if (first == '`') {
		take_template(tokens, token);
	} else if (first == '=' && (cursor->byte == '>' || cursor->byte == '=')) {
		take_byte(cursor, token);
	} else {
		/* Such a "class" is a key or an attribute. */
		if (tokens->awaits_class_body && first != '{' &&
		    tokens_is(tokens, tokens->count - 1, "class"))
			tokens->awaits_class_body = false;
		follow_braces(tokens, token);
	}
	token->end = cursor->position;
	return true;
}

static bool add_token(struct tokens *tokens)
{
	struct text_cursor *cursor = &tokens->cursor;

	do {
		while (cursor->byte != BYTE_STREAM_END && cursor->byte <= ' ')
			text_cursor_advance(cursor);
		if (cursor->byte == BYTE_STREAM_END)
			return false;
	} while (
		!take_token(tokens, &tokens->ring[(size_t)tokens->count % COUNT_OF(tokens->ring)]));
	tokens->count++;
	return true;
}

int64_t tokens_seek(struct tokens *tokens, text_position position)
{
	while ((tokens->sought < tokens->count || add_token(tokens)) &&
	       tokens_at(tokens, tokens->sought)->end <= position)
		tokens->sought++;
	while (tokens->count < tokens->sought + TOKENS_REACH && add_token(tokens))
		;
	return tokens->sought;
}
