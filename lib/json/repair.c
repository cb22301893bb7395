#include "lib/json/repair.h"

#include <strings.h>

#include "lib/base/suggest.h"

#define DIGITS "0123456789"

struct pass {
	struct json_scanner *scanner;
	struct json_repair *repair;
	const char *copied;    /* the text before this has been copied to the result */
	const char *ambiguous; /* the first comma that could be either kind */
	unsigned commas_seen;  /* a bit for each kind that a number has proved */
	enum json_comma comma;
};

/* Leaves `flaw` out of the result, and returns the buffer to append its replacement to. */
static struct buffer *cut_out(struct pass *pass, struct str flaw)
{
	buffer_append_str(&pass->repair->text, str_between(pass->copied, flaw.data));
	pass->copied = str_end(flaw);
	return &pass->repair->text;
}

/* A string with an unknown escape was not escaped at all, so each backslash is itself. */
static struct str take_string(struct pass *pass, enum json_error error)
{
	struct json_scanner *scanner = pass->scanner, strict = *scanner;
	struct str raw = json_quoted(&strict, error).raw;

	if (scanner->error || strict.error != JSON_BAD_ESCAPE) {
		*scanner = strict;
		return raw;
	}
	json_expect(scanner, '"', error);
	raw = (struct str){ scanner->at, strcspn(scanner->at, "\"\n") };
	if (str_end(raw) < strict.error_at) { /* but the string has an escaped quote */
		*scanner = strict;
	} else if (*str_end(raw) != '"') {
		json_fail(scanner, JSON_UNCLOSED_STRING, str_end(raw));
	} else {
		for (const char *at = raw.data; at < str_end(raw); at++)
			if (*at == '\\')
				buffer_append_str(cut_out(pass, (struct str){ at, 0 }), STR("\\"));
		scanner->at = str_end(raw) + 1;
	}
	return raw;
}

static struct str unsigned_part(struct str word)
{
	return str_after(word, word.len && (*word.data == '-' || *word.data == '+'));
}

static bool starts_in_any_case(struct str word, const char *start)
{
	return word.len >= strlen(start) && !strncasecmp(word.data, start, strlen(start));
}

static bool is_in_any_case(struct str word, const char *other)
{
	return word.len == strlen(other) && starts_in_any_case(word, other);
}

/* Those with '#' or '(' are Microsoft's. */
bool json_names_non_finite(struct str word)
{
	struct str rest = unsigned_part(word);

	return is_in_any_case(rest, "inf") || is_in_any_case(rest, "infinity") ||
	       is_in_any_case(rest, "nan") || starts_in_any_case(rest, "nan(") ||
	       str_starts_with(rest, "1.#");
}

/* JSON's spelling of a constant, or NULL. */
static const char *constant_of(struct str word)
{
	if (str_is(word, "None") || str_is(word, "(nil)"))
		return "null";
	return str_is(word, "True") ? "true" : str_is(word, "False") ? "false" : NULL;
}

/* printf's %p, whose digits may be more than a number can hold. */
static bool is_address(struct str word)
{
	return word.len > 2 && str_starts_with(word, "0x") &&
	       strspn(word.data + 2, DIGITS "abcdefABCDEF") == word.len - 2;
}

/* Where the groups of three digits end, if `whole` could be the first group of a number. */
static const char *past_thousands(struct str whole)
{
	const char *at = str_end(whole);

	while (whole.len <= 3 && *whole.data != '0' && *at == ',' && strspn(at + 1, DIGITS) == 3)
		at += 4;
	return at;
}

/* `whole` is digits that a comma and a digit follow. In an object, no key starts with a digit, so
 * the comma is part of the number. */
static void take_number_with_comma(struct pass *pass, struct str whole)
{
	const char *comma = str_end(whole), *grouped_end = past_thousands(whole);
	const char *end = MAX(grouped_end, comma + 1);
	enum json_comma kind = JSON_COMMA_DECIMAL;

	end += strspn(end, DIGITS ".eE+-");
	if (end + strspn(end, DIGITS ",") == pass->scanner->end) {
		json_fail(pass->scanner, JSON_INCOMPLETE, pass->scanner->end);
		return;
	}
	if (grouped_end == comma + 4 && end == grouped_end) {
		pass->ambiguous = pass->ambiguous ? pass->ambiguous : comma;
		kind = pass->comma;
	} else {
		if (grouped_end > comma + 4 || *grouped_end == '.')
			kind = JSON_COMMA_THOUSANDS;
		pass->commas_seen |= 1u << kind;
	}

	struct buffer *text = cut_out(pass, (struct str){ whole.data, 0 });
	size_t start = text->len;

	for (const char *at = whole.data; at < end; at++)
		if (*at != ',' || kind != JSON_COMMA_THOUSANDS)
			buffer_append(text, *at == ',' ? "." : at, 1);
	pass->scanner->at = pass->copied = end;

	struct json_scanner check = json_scan_buffer(text);

	check.at += start;
	json_number(&check);
	if (check.error || check.at != check.end)
		json_fail(pass->scanner, JSON_BAD_NUMBER, end);
}

static size_t word_bytes(const char *start)
{
	const char *at = start;

	while (is_digit(*at) || (unsigned)(*at | 0x20) - 'a' < 26 || (*at && strchr("+-.#()", *at)))
		at++;
	return (size_t)(at - start);
}

static void take_word(struct pass *pass, bool in_object)
{
	struct json_scanner *scanner = pass->scanner;
	struct str word = { scanner->at, word_bytes(scanner->at) };
	struct str whole = unsigned_part(word);
	const char *end = str_end(word), *constant = constant_of(word);

	if (end == scanner->end) {
		json_fail(scanner, JSON_INCOMPLETE, end);
	} else if (constant) {
		buffer_append_str(cut_out(pass, word), str_of(constant));
		scanner->at = end;
	} else if (is_address(word) || json_names_non_finite(word)) {
		buffer_format(cut_out(pass, word), "\"%.*s\"", STR_ARG(word));
		scanner->at = end;
	} else if (in_object && end[0] == ',' && is_digit(end[1]) && *word.data != '+' &&
		   whole.len && strspn(whole.data, DIGITS) == whole.len) {
		take_number_with_comma(pass, whole);
	} else {
		json_skip(scanner);
	}
}

/* As json_continue(), but takes out a comma that only the closing bracket follows. */
static bool has_more(struct pass *pass, char close)
{
	struct json_scanner *scanner = pass->scanner;

	if (!json_continue(scanner, close))
		return false;

	struct str comma = { scanner->at - 1, 1 };

	if (json_peek(scanner) != close)
		return true;
	cut_out(pass, comma);
	return json_continue(scanner, close);
}

static bool take_key(struct pass *pass)
{
	struct json_repair *repair = pass->repair;
	struct str key = take_string(pass, JSON_EXPECTED_KEY);

	if (!json_expect(pass->scanner, ':', JSON_EXPECTED_COLON))
		return false;
	repair->stopped = pass->scanner->depth == 1 && repair->stop_keys &&
			  word_index(key, repair->stop_keys) >= 0;
	return !repair->stopped;
}

static void take_value(struct pass *pass, bool in_object)
{
	char first = json_peek(pass->scanner), close = first == '{' ? '}' : ']';

	if (first == '"')
		take_string(pass, JSON_EXPECTED_STRING);
	else if (first != '{' && first != '[')
		take_word(pass, in_object);
	else
		for (bool more = json_enter(pass->scanner, first, close);
		     more && (first == '[' || take_key(pass)); more = has_more(pass, close))
			take_value(pass, first == '{');
}

static struct pass run_pass(struct json_scanner *scanner, struct json_repair *repair,
			    enum json_comma comma)
{
	struct pass pass = { scanner, repair, .copied = scanner->at, .comma = comma };

	repair->text.len = 0;
	take_value(&pass, false);
	if (!scanner->error)
		cut_out(&pass, (struct str){ scanner->at, 0 });
	return pass;
}

void json_repair(struct json_scanner *scanner, struct json_repair *repair)
{
	struct json_scanner start = *scanner;
	struct pass pass = run_pass(scanner, repair, repair->comma);

	if (scanner->error || repair->stopped)
		return;
	if (pass.commas_seen)
		repair->comma = pass.commas_seen == 1u << JSON_COMMA_DECIMAL ? JSON_COMMA_DECIMAL
				: pass.commas_seen == 1u << JSON_COMMA_THOUSANDS
					? JSON_COMMA_THOUSANDS
					: JSON_COMMA_UNKNOWN;
	if (pass.ambiguous && repair->comma == JSON_COMMA_UNKNOWN) {
		json_fail(scanner, JSON_AMBIGUOUS_COMMA, pass.ambiguous);
	} else if (pass.ambiguous && repair->comma != pass.comma) {
		*scanner = start;
		run_pass(scanner, repair, repair->comma);
	}
}
