#include "lib/sourcemap/function_header.h"

#define NOT_FOUND (-2)
/* As in "export default async function * name". */
#define MAX_HEADER_TOKENS 10
#define BEFORE_EXPRESSION "return yield await default throw void"
#define BEFORE_DECLARED "const let var static readonly public private protected override ; { } ,"

static enum token_kind kind_at(const struct tokens *tokens, int64_t at)
{
	return tokens_at(tokens, at)->kind;
}

static bool is_name(const struct tokens *tokens, int64_t at)
{
	enum token_kind kind = kind_at(tokens, at);

	return kind == TOKEN_WORD || kind == TOKEN_STRING || kind == TOKEN_CONSTRUCTOR;
}

/* The bracket that pairs with the one at `at`, going by `step`. */
static int64_t find_pair(const struct tokens *tokens, int64_t at, int step, const char *own,
			 const char *other)
{
	for (int depth = 0; kind_at(tokens, at); at += step)
		if (!(depth += tokens_is(tokens, at, own) - tokens_is(tokens, at, other)))
			return at;
	return NOT_FOUND;
}

/* Tells parameters from a call's arguments and a statement's condition. */
static bool opens_parameters(const struct tokens *tokens, int64_t at)
{
	if (!tokens_is(tokens, at, "(") || tokens_is(tokens, at - 1, "if for while switch with"))
		return false;

	int64_t close = find_pair(tokens, at, 1, "(", ")");

	if (is_name(tokens, at - 1) && !tokens_is(tokens, at - 1, "function async") &&
	    tokens_is(tokens, at - 2, ". ? new case"))
		return false;
	return close == NOT_FOUND ? kind_at(tokens, at + TOKENS_REACH / 2) != TOKEN_NONE
				  : tokens_is(tokens, close + 1, "{ => :");
}

/* Returns the parenthesis, an arrow function's only parameter, or `class`. */
static int64_t find_parameters(const struct tokens *tokens, int64_t at, bool may_be_target)
{
	for (int i = 0; i < MAX_HEADER_TOKENS && at != NOT_FOUND + 1; i++, at++) {
		/* As in "(function () {})()". */
		if (!i && tokens_is(tokens, at, "(") &&
		    tokens_is(tokens, at + 1, "function async ("))
			continue;
		if (tokens_is(tokens, at, "("))
			return opens_parameters(tokens, at) ? at : NOT_FOUND;
		if (kind_at(tokens, at) == TOKEN_WORD && tokens_is(tokens, at + 1, "=>"))
			return at;
		if (tokens_is(tokens, at, "class") && !tokens_is(tokens, at + 1, "( : ="))
			return at;
		if (tokens_is(tokens, at, "< ["))
			at = find_pair(tokens, at, 1, "< [", "> ]");
		else if (!is_name(tokens, at) && !tokens_is(tokens, at, "* ?") &&
			 !(may_be_target && tokens_is(tokens, at, "= :")))
			break;
	}
	return NOT_FOUND;
}

static void set_name(const struct tokens *tokens, int64_t at, struct function_header *header)
{
	header->name = token_text(tokens_at(tokens, at));
	header->knows_name = is_name(tokens, at) && header->name.len;
}

static bool starts_line(const struct tokens *tokens, int64_t at)
{
	return !at ||
	       text_line(tokens_at(tokens, at - 1)->end) != text_line(tokens_at(tokens, at)->start);
}

/* What is declared or assigned to by the "=" at `equals`. A type may stand between them. */
static int64_t find_target(const struct tokens *tokens, int64_t equals)
{
	for (int64_t at = equals - 1; kind_at(tokens, at); at--) {
		if (tokens_is(tokens, at, ":")) {
			at -= 1 + tokens_is(tokens, at - 1, "? !");
			if (tokens_is(tokens, at - 1, BEFORE_DECLARED " (") ||
			    starts_line(tokens, at))
				return at;
			break;
		}
		if (tokens_is(tokens, at, ") ] } >"))
			at = find_pair(tokens, at, -1, ") ] } >", "( [ { <");
		else if (tokens_is(tokens, at, BEFORE_DECLARED " ( = ?"))
			break;
		if (starts_line(tokens, at) && !tokens_is(tokens, at, "| &"))
			break;
	}
	return equals - 1;
}

/* A function with no name of its own takes it from its place. `at` is the token before it. */
static void name_by_place(const struct tokens *tokens, int64_t at, struct function_header *header)
{
	if (tokens_is(tokens, at, "="))
		set_name(tokens, find_target(tokens, at), header);
	else if (tokens_is(tokens, at, ":") && tokens_is(tokens, at - 2, "{ ,"))
		set_name(tokens, at - 1, header);
	else if (tokens_is(tokens, at, "default"))
		set_name(tokens, at, header);
	else
		header->knows_name = tokens_is(tokens, at, "( , [ => return");
}

static void name_function(const struct tokens *tokens, int64_t parameters,
			  struct function_header *header)
{
	int64_t at = parameters - 1;
	bool has_parentheses = tokens_is(tokens, parameters, "(");
	int64_t close = has_parentheses ? find_pair(tokens, parameters, 1, "(", ")") : parameters;
	bool has_body = tokens_is(tokens, close + 1, "{");

	if (has_parentheses && tokens_is(tokens, at, ">"))
		at = find_pair(tokens, at, -1, ">", "<") - 1;
	if (is_name(tokens, at) && !tokens_is(tokens, close + 1, "=>") &&
	    !tokens_is(tokens, at, has_body ? "function" : "function async " BEFORE_EXPRESSION)) {
		set_name(tokens, at, header);
		if (tokens_is(tokens, at - 1, "get set"))
			header->accessor = token_text(tokens_at(tokens, at - 1));
		return;
	}
	at -= tokens_is(tokens, at, "*");
	at -= tokens_is(tokens, at, "function");
	at -= tokens_is(tokens, at, "async");
	name_by_place(tokens, at, header);
}

static bool describe(const struct tokens *tokens, int64_t at, struct function_header *header)
{
	if (at == NOT_FOUND)
		return false;
	*header = (struct function_header){ .line = text_line(tokens_at(tokens, at)->start),
					    .name = STR("") };
	if (!tokens_is(tokens, at, "class"))
		name_function(tokens, at, header);
	else if (tokens_is(tokens, at + 1, "{ extends implements"))
		name_by_place(tokens, at - 1, header);
	else
		set_name(tokens, at + 1, header);
	return true;
}

bool function_header_find(struct tokens *tokens, text_position position, bool may_be_target,
			  struct function_header *header)
{
	int64_t first = tokens_seek(tokens, position);
	int64_t at = find_parameters(tokens, first, may_be_target);

	/* A minifier drops the parentheses around an arrow function's only parameter. */
	if (at == NOT_FOUND && opens_parameters(tokens, first - 1))
		at = first - 1;
	return describe(tokens, at, header);
}

bool function_header_find_async(struct tokens *tokens, text_position position,
				struct function_header *header)
{
	int64_t at = tokens_seek(tokens, position);

	while (kind_at(tokens, at) && !tokens_is(tokens, at, "async ;"))
		at--;
	return describe(tokens, find_parameters(tokens, at, false), header);
}
