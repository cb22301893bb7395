/* The scanner against json-c in its strict mode. */
#include <errno.h>
#include <json.h>
#include <regex.h>

#include "lib/base/utf8.h"
#include "lib/json/quote.h"
#include "lib/json/skim.h"
#include "lib/model/args.h"
#include "lib/read/json_args.h"
#include "tests/unit/support/dump.h"
#include "tests/unit/support/random_json.h"
#include "tests/unit/support/test.h"

/* Values are read as the one member of an object, the way args come. */
#define OPENING "{\"v\":"

struct reading {
	char *text;
	struct json_scanner scanner;
	bool accepted;
	struct catalog catalog;
	struct event_buffer event_buffer;
};

/* The copy has no more padding than is promised, and that is of a kind to mislead. */
static void read_text(struct reading *reading, struct str text)
{
	char *copy = must_alloc(text.len + 1 + JSON_PADDING_BYTES);
	struct json_scanner skipper = json_scan(copy, copy + text.len);

	memcpy(copy, text.data, text.len);
	memset(copy + text.len + 1, "\"1}"[text.len % 3], JSON_PADDING_BYTES);
	*reading = (struct reading){ .text = copy,
				     .scanner = skipper,
				     .event_buffer.catalog = &reading->catalog };
	catalog_init(&reading->catalog);
	json_read_args(&reading->scanner, &reading->event_buffer);

	json_skip(&skipper);
	assert_int_equal(skipper.error, reading->scanner.error);
	assert_ptr_equal(skipper.error_at, reading->scanner.error_at);
	assert_ptr_equal(skipper.at, reading->scanner.at);
	json_peek(&skipper);
	reading->accepted = !skipper.error && skipper.at == skipper.end;
}

static void reading_free(struct reading *reading)
{
	event_buffer_free(&reading->event_buffer);
	catalog_free(&reading->catalog);
	free(reading->text);
}

/* NULL if json-c refuses it. Ours replaces malformed UTF-8, so json-c gets that done for it. */
static json_object *reference_of(struct str text)
{
	json_tokener *tokener = json_tokener_new_ex(JSON_MAX_DEPTH + 1);
	struct buffer repaired = { 0 };

	utf8_append_repaired(&repaired, text);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);

	json_object *tree = json_tokener_parse_ex(tokener, repaired.data, (int)repaired.len);

	if (json_tokener_get_parse_end(tokener) != repaired.len) {
		json_object_put(tree);
		tree = NULL;
	}
	json_tokener_free(tokener);
	buffer_free(&repaired);
	return tree;
}

/* json-c keeps a double's text too, so equal trees mean that no digit was lost. */
static json_object *tree_of_number(struct str text)
{
	char *terminated = must_format("%.*s", STR_ARG(text)), *end;
	json_object *number = json_tokener_parse(terminated);

	errno = 0;
	strtoll(terminated, &end, 10);
	check(errno || *end, "%s was not read as an integer", terminated);
	free(terminated);
	return number;
}

static json_object *tree_of(const struct catalog *catalog, struct arg arg)
{
	if (arg.type == ARG_INTEGER)
		return json_object_new_int64(arg.integer);
	if (arg.type == ARG_STRING)
		return json_object_new_string_len(arg.text.data, (int)arg.text.len);
	if (arg.type == ARG_NUMBER)
		return tree_of_number(arg.text);
	if (!arg_has_entries(arg.type))
		return arg.type == ARG_NULL ? NULL : json_object_new_boolean(arg.type == ARG_TRUE);

	json_object *tree =
		arg.type == ARG_OBJECT ? json_object_new_object() : json_object_new_array();

	for (const char *at = arg.text.data; at < str_end(arg.text);) {
		struct arg entry = arg_take_whole(catalog, &at);
		char *key = must_format("%.*s", STR_ARG(catalog_text(catalog, entry.key)));

		if (arg.type == ARG_OBJECT)
			json_object_object_add(tree, key, tree_of(catalog, entry));
		else
			json_object_array_add(tree, tree_of(catalog, entry));
		free(key);
	}
	return tree;
}

static bool matches(const char *pattern, struct str text)
{
	char *terminated = must_format("%.*s", STR_ARG(text));
	regex_t regex;

	assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);

	bool found = !regexec(&regex, terminated, 0, NULL, 0);

	regfree(&regex);
	free(terminated);
	return found;
}

static bool at_single_quoted_key(const struct json_scanner *scanner)
{
	return scanner->error == JSON_EXPECTED_KEY && *scanner->error_at == '\'';
}

static bool at_newline_in_string(const struct json_scanner *scanner)
{
	return scanner->error == JSON_UNCLOSED_STRING && *scanner->error_at == '\n';
}

static bool at_number_outside_rfc_8259(const struct json_scanner *scanner)
{
	static const char characters[] = "0123456789+-.eE";
	const char *start = scanner->error_at;

	while (strchr(characters, start[-1]))
		start--;

	struct str number = { start, strspn(start, characters) };

	return number.len && !matches("^-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?$", number);
}

/* All that json-c may take and the scanner refuses. There is nothing the other way round. */
static const struct {
	bool (*explains)(const struct json_scanner *scanner);
	const char *examples[6];
} refusals[] = {
	{ at_single_quoted_key, { "{'a':1}" } },
	{ at_newline_in_string, { "\"a\nb\"" } },
	{ at_number_outside_rfc_8259, { "00", "-01", "1.", "-.5", "1e" } },
};

static bool is_stated_refusal(const struct json_scanner *scanner)
{
	for (size_t i = 0; i < COUNT_OF(refusals) && scanner->error; i++)
		if (refusals[i].explains(scanner))
			return true;
	return false;
}

/* json-c 0.16 takes U+1D800 to U+1DFFF, and their like in other planes, for surrogates. */
static bool has_pair_that_json_c_misreads(struct str text)
{
	return memmem(text.data, text.len, "\\ud", 3) &&
	       matches("\\\\u[dD][89abAB][37bfBF][67]\\\\u[dD][c-fC-F]", text);
}

/* Returns whether the scanner accepted it. */
static bool compare_with_json_c(struct str text)
{
	json_object *reference = reference_of(text);
	struct reading reading;

	read_text(&reading, text);
	if (reading.accepted || !reference || !is_stated_refusal(&reading.scanner))
		assert_text_for(str_of(reading.accepted ? "accepted" : "refused"),
				str_of(reference ? "accepted" : "refused"), text);
	if (reading.accepted) {
		json_object *ours =
			tree_of(&reading.catalog,
				(struct arg){ .type = ARG_OBJECT,
					      .text = buffer_str(&reading.event_buffer.events) });
		struct str actual = str_of(json_object_to_json_string(ours));
		struct str expected = str_of(json_object_to_json_string(reference));

		if (!str_equal(actual, expected) && !has_pair_that_json_c_misreads(text))
			assert_text_for(actual, expected, text);
		json_object_put(ours);
	}
	json_object_put(reference);
	reading_free(&reading);
	return reading.accepted;
}

static struct buffer random_object(void)
{
	struct buffer text = { 0 };

	buffer_append_str(&text, STR(OPENING));
	random_json(&text, 4, " \t\r\n");
	buffer_append_str(&text, STR("}"));
	return text;
}

static void read_value(struct reading *reading, const char *value)
{
	char *text = must_format(OPENING "%s}", value);

	read_text(reading, str_of(text));
	free(text);
}

static void generated_json_reads_as_in_json_c(void **state)
{
	EACH_SEED(2000)
	{
		struct buffer text = random_object();

		assert_true(compare_with_json_c(buffer_str(&text)));
		buffer_free(&text);
	}
}

static void mutated_json_is_accepted_and_read_as_in_json_c(void **state)
{
	unsigned accepted = 0;

	EACH_SEED(10000)
	{
		struct buffer text = random_object();

		do
			random_mutation(&text, strlen(OPENING));
		while (one_in(3));
		accepted += compare_with_json_c(buffer_str(&text));
		buffer_free(&text);
	}
	assert_in_range(accepted, 1000, 9000);
}

static void what_json_c_lets_pass_is_refused_for_the_stated_cause(void **state)
{
	for (size_t i = 0; i < COUNT_OF(refusals); i++) {
		for (const char *const *example = refusals[i].examples; *example; example++) {
			struct reading reading;

			read_value(&reading, *example);
			check(reading.scanner.error && refusals[i].explains(&reading.scanner), "%s",
			      *example);
			reading_free(&reading);
		}
	}
}

static void what_json_c_reads_loosely_is_read_exactly(void **state)
{
	const struct {
		const char *value;
		struct str args;
	} cases[] = {
		{ "{\"a\\u0000b\":1}", STR("v:{a\0b:1}") },
		{ "{\"a\":1,\"a\":2}", STR("v:{a:1,a:2}") },
		{ "-123456789012345678901234567890", STR("v:-123456789012345678901234567890") },
		{ "\"\\ud836\\udc00\"", STR("v:\"\xf0\x9d\xa0\x80\"") },
		{ "\"\xff!\xe2\x82\"", STR("v:\"\xef\xbf\xbd!\xef\xbf\xbd\xef\xbf\xbd\"") },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct buffer dump = { 0 };
		struct reading reading;

		read_value(&reading, cases[i].value);
		assert_true(reading.accepted);
		dump_args(&dump, &reading.catalog, buffer_str(&reading.event_buffer.events));
		assert_text(buffer_str(&dump), cases[i].args);
		buffer_free(&dump);
		reading_free(&reading);
	}
}

static void valid_json_cut_anywhere_is_incomplete_and_not_wrong(void **state)
{
	EACH_SEED(150)
	{
		struct buffer text = random_object();

		for (size_t len = 1; len < MIN(text.len, 300); len++) {
			struct reading reading;

			read_text(&reading, (struct str){ text.data, len });
			check(reading.scanner.error == JSON_INCOMPLETE, "%s", reading.text);
			reading_free(&reading);
		}
		buffer_free(&text);
	}
}

static void assert_quotes(struct str text)
{
	struct buffer quoted = { 0 };

	json_append_quoted(&quoted, text);
	/* json-c would not mind these. */
	for (size_t i = 0; i < quoted.len; i++)
		assert_true((uint8_t)quoted.data[i] >= ' ');

	json_object *string = reference_of(buffer_str(&quoted));

	assert_int_equal(json_object_get_string_len(string), text.len);
	assert_memory_equal(json_object_get_string(string), text.data, text.len);
	json_object_put(string);
	buffer_free(&quoted);
}

static void quoted_text_reads_back_in_json_c(void **state)
{
	uint32_t code_point = 0;

	EACH_SEED(0x900)
	{
		struct buffer text = { 0 };

		random_append_letters(&text, random_below(50));
		buffer_commit(&text, utf8_put(buffer_room(&text, 4), code_point++));
		random_append_letters(&text, random_below(20));
		assert_quotes(buffer_str(&text));
		buffer_free(&text);
	}
}

static void a_skim_in_any_steps_ends_where_the_list_does(void **state)
{
	EACH_SEED(2000)
	{
		struct buffer text = { 0 };
		struct json_skim skim = { 0 };

		buffer_append_str(&text, STR("[\""));
		random_append_letters(&text, random_below(64));
		buffer_append_str(&text, STR("\\\\\\\"]\\\\\","));
		random_json(&text, 4, " \n");
		buffer_append_str(&text, STR("]"));

		size_t list_bytes = text.len;

		buffer_append_str(&text, STR(",[\"]\"]]"));

		struct json_scanner scanner = json_scan_buffer(&text);
		const char *at = scanner.at;

		while (!skim.done && at < scanner.end)
			at = json_skim_run(&skim, at,
					   at + 1 + random_below((size_t)(scanner.end - at)));
		assert_int_equal(at - text.data, list_bytes);
		buffer_free(&text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(generated_json_reads_as_in_json_c),
		TEST(mutated_json_is_accepted_and_read_as_in_json_c),
		TEST(what_json_c_lets_pass_is_refused_for_the_stated_cause),
		TEST(what_json_c_reads_loosely_is_read_exactly),
		TEST(valid_json_cut_anywhere_is_incomplete_and_not_wrong),
		TEST(a_skim_in_any_steps_ends_where_the_list_does),
		TEST(quoted_text_reads_back_in_json_c),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
