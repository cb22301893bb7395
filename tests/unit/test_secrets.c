/* Secrets inside a text: generated records, and text made to be slow. Real examples are in
 * tests/system/secrets.txt. */

#include "lib/redact/credentials.h"
#include "lib/redact/rule_redactor.h"
#include "tests/unit/support/test.h"

static const struct redaction redaction = { .credentials = true };
static struct rule_redactor rule_redactor;

static struct str redacted(struct str text)
{
	return rule_redactor.redactor.rewrite(&rule_redactor.redactor, text);
}

static bool holds(struct str text, const char *part)
{
	return memmem(text.data, text.len, part, strlen(part));
}

/* How a language writes a record. */
static const struct language {
	const char *open, *key_open, *key_close, *separator, *quote, *delimiter, *close;
	const char *symbols; /* that a value may hold */
} languages[] = {
#define ANY " !#$%&()*+,-./:;<=>?@[]^_{|}~\"'\\"
	{ "{", "\"", "\"", ":", "\"", ",", "}", ANY },
	{ "{\n  ", "\"", "\"", " : ", "\"", ",\n  ", "\n}", ANY },
	{ "{", "'", "'", ": ", "'", ", ", "}", ANY },
	{ "{ ", "", "", ": ", "'", ", ", " }", ANY },
	{ "Map(3) { ", "'", "'", " => ", "'", ", ", " }", ANY },
	{ "{", ":", "", "=>", "\"", ", ", "}", ANY },
	{ "Login(", "", "", "=", "'", ", ", ")", ANY },
	{ "main.Login{", "", "", ":", "\"", ", ", "}", ANY },
	{ "UPDATE a SET ", "", "", " = ", "'", ", ", " WHERE b", ANY },
	{ "[a]\n", "", "", " = ", "\"", "\n", "\n", ANY },
	{ "<a ", "", "", "=", "\"", " ", "/>", " !#$%()*+,-./:;=?@[]^_{|}~'" },
	{ "[(", "'", "'", ", ", "'", "), (", ")]", ANY },
	{ "[{\"name\":", "\"", "\"", ",\"value\":", "\"", "},{\"name\":", "}]", ANY },
	{ "{", "", "", ":", "", " ", "}", "!#$*+-./@^_~" },
	{ "Login[", "", "", "=", "", ", ", "]", "!#$*+-./@^_~" },
	{ "Array\n(\n    ", "[", "]", " => ", "", "\n    ", "\n)", " !#$*+-./@^_~" },
	{ "a:\n  ", "", "", ": ", "", "\n  ", "\n", " !$&*+,-./;@^_~" },
	{ "GET /\r\n", "", "", ": ", "", "\r\n", "\r\n", " !$*+,-./;@^_~" },
	{ "", "export ", "", "=", "", "\n", "\n", "!#$*+-./:=?@^_~" },
	{ "", "", "", "=", "", " ", "", "!#$*+-./:=?@^_~" },
	{ "https://a.example/?", "", "", "=", "", "&", "", "!#$*+,-./:=?@^_~" },
	{ "app ", "--", "", " ", "", " ", "", "!#$*+-./:=?@^_~" },
	{ "app ", "--", "", "=", "\"", " ", "", ANY },
};

#define SECRET_MARK "Zq7"

static void append_secret(struct buffer *out, const struct language *language)
{
	buffer_append_str(out, STR(SECRET_MARK));
	for (uint64_t left = random_below(4); left; left--) {
		char symbol = language->symbols[random_below(strlen(language->symbols))];

		buffer_format(out, "%s%c" SECRET_MARK,
			      symbol == '\\' || symbol == *language->quote ? "\\" : "", symbol);
	}
	buffer_append_str(out, STR("x"));
}

static void append_record(struct buffer *out)
{
	static const char *const secret_keys[] = {
		"password",  "Password",     "db_password",           "apiKey",
		"X-Api-Key", "access_token", "client_secret",         "AWS_SECRET_ACCESS_KEY",
		"HF_TOKEN",  "token",        "password_confirmation", "Authorization",
		"Cookie"
	};
	static const char *const plain_keys[] = { "user",   "token_count", "password_length",
						  "tokens", "cache_key",   "Host" };
	const struct language *language = &RANDOM_ITEM(languages);
	uint64_t secret = random_below(3);

	buffer_append_str(out, str_of(language->open));
	for (uint64_t i = 0; i < 3; i++) {
		buffer_format(out, "%s%s%s%s%s%s", i ? language->delimiter : "", language->key_open,
			      i == secret ? RANDOM_ITEM(secret_keys) : RANDOM_ITEM(plain_keys),
			      language->key_close, language->separator, language->quote);
		if (i == secret)
			append_secret(out, language);
		else
			buffer_format(out, "kept%d", (int)(i - (i > secret)));
		buffer_append_str(out, str_of(language->quote));
	}
	buffer_append_str(out, str_of(language->close));
}

enum wrapping {
	WRAP_JSON,
	WRAP_JSON_FOR_HTML,
	WRAP_PERCENT,
	WRAP_ENTITIES,
	WRAP_COUNT
};

static void append_escaped(struct buffer *out, char byte, enum wrapping wrapping)
{
	bool is_json = wrapping <= WRAP_JSON_FOR_HTML;

	if (wrapping == WRAP_PERCENT && !is_alnum(byte) && !strchr("-._", byte))
		buffer_format(out, "%%%02X", byte);
	else if (wrapping == WRAP_ENTITIES && strchr("\"'<>&", byte))
		buffer_format(out, "&#%d;", byte);
	else if (wrapping == WRAP_JSON_FOR_HTML && strchr("<>&='", byte))
		buffer_format(out, "\\u%04x", byte);
	else if (is_json && strchr("\"\\\r\n", byte))
		buffer_format(out, "\\%c", byte == '\r' ? 'r' : byte == '\n' ? 'n' : byte);
	else
		buffer_append(out, &byte, 1);
}

static void wrap(struct buffer *text)
{
	static const char *const around[WRAP_COUNT][2] = {
		{ "{\"body\":\"", "\",\"next\":\"outer\"}" },
		{ "level=info msg=\"", "\" next=outer" },
		{ "POST /a?data=", "&next=outer 200" },
		{ "<body>", "</body><next>outer</next>" },
	};
	enum wrapping wrapping = (enum wrapping)random_below(WRAP_COUNT);
	struct buffer out = { 0 };

	buffer_append_str(&out, str_of(around[wrapping][0]));
	for (size_t i = 0; i < text->len; i++)
		append_escaped(&out, text->data[i], wrapping);
	buffer_append_str(&out, str_of(around[wrapping][1]));
	buffer_free(text);
	*text = out;
}

static size_t count_of(struct str text, const char *part)
{
	size_t count = 0;

	for (const char *at = text.data;
	     (at = memmem(at, (size_t)(str_end(text) - at), part, strlen(part))); at++)
		count++;
	return count;
}

static void any_language_under_any_escapes_loses_only_its_secret(void **state)
{
	struct buffer text = { 0 };

	EACH_SEED(30000)
	{
		size_t wrappings = random_below(4);

		text.len = 0;
		append_record(&text);
		for (size_t i = 0; i < wrappings; i++)
			wrap(&text);

		struct str result = redacted(buffer_str(&text));

		check(!holds(result, SECRET_MARK) && count_of(result, "kept") == 2 &&
			      count_of(result, "outer") == wrappings,
		      "%.*s\nbecame\n%.*s", STR_ARG(buffer_str(&text)), STR_ARG(result));
	}
	buffer_free(&text);
}

/* At this length a search that took quadratic time would take minutes. */
static void repeats_of_any_opening_are_searched_to_the_end(void **state)
{
	static const char *const openings[] = { "\\",
						"\"",
						"'",
						" ",
						"=",
						": ",
						"-",
						" -",
						"%",
						"%25",
						"&#",
						"a://",
						"a://a:",
						"a:@",
						"a:a",
						"<a",
						"</",
						"<token>",
						"<token></a>",
						"token=(",
						"token=a( ",
						"token=\"",
						"token: a ",
						"value=",
						"value=( name=a ",
						"name=token>",
						"name=\"token\"\n",
						"(\"token\",",
						"-----BEGIN ",
						"curl -u ",
						"bearer ",
						"token=$1,",
						"\\n",
						"\n " };
	struct buffer text = { 0 };

	for (size_t i = 0; i < 2 * COUNT_OF(openings); i++) {
		text.len = 0;
		buffer_append_str(&text, i % 2 ? STR("password=a") : STR(""));
		while (text.len < 256 * KiB)
			buffer_append_str(&text, str_of(openings[i / 2]));
		buffer_append_str(&text, STR("\nx \n\npassword=" SECRET_MARK));
		check(!holds(redacted(buffer_str(&text)), SECRET_MARK), "%s", openings[i / 2]);
	}
	buffer_free(&text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(any_language_under_any_escapes_loses_only_its_secret),
		TEST(repeats_of_any_opening_are_searched_to_the_end),
	};

	rule_redactor_init(&rule_redactor, &redaction);

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	rule_redactor_free(&rule_redactor);
	return failed;
}
