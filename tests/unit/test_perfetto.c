/* The packets that are written by hand decode, with protobuf-c, to what went in. */
#include <math.h>

#include "lib/json/scanner.h"
#include "tests/unit/support/convert.h"
#include "tests/unit/support/perfetto_dump.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

/* An input and the dump that it should give, made side by side. */
struct pair {
	struct buffer json, dump;
};

static void assert_decodes_to(struct str json, struct str expected)
{
	struct feed *feed = feed_of(json);
	struct export_file file = { .format = output_format_named(STR("perfetto")),
				    .path = scratch_path("out.pftrace") };
	struct buffer content = { 0 }, dump = { 0 };

	convert(feed, (struct export_route){ .files = &file, .file_count = 1 }, 16 * MiB);
	assert_int_equal(file_load(file.path, 256 * MiB, &content), 0);
	perfetto_dump(&dump, buffer_str(&content));
	assert_text(buffer_str(&dump), expected);
	buffer_free(&content);
	buffer_free(&dump);
	feed_free(feed);
}

static void settle(struct pair *pair)
{
	assert_decodes_to(buffer_str(&pair->json), buffer_str(&pair->dump));
	buffer_free(&pair->json);
	buffer_free(&pair->dump);
}

static void add(struct pair *pair, const char *json, const char *dump)
{
	buffer_append_str(&pair->json, str_of(json));
	buffer_append_str(&pair->dump, str_of(dump));
}

static void add_letters(struct pair *pair, size_t len)
{
	size_t start = pair->json.len;

	random_append_letters(&pair->json, len);
	buffer_append_str(&pair->dump, str_after(buffer_str(&pair->json), start));
}

static void add_integer(struct pair *pair, int64_t value)
{
	buffer_format(&pair->json, "%" PRId64, value);
	buffer_format(&pair->dump, "%" PRId64, value);
}

static void add_double(struct pair *pair, double value)
{
	buffer_format(&pair->json, "%.17e", value);
	buffer_format(&pair->dump, "%a", value);
}

static double random_double(void)
{
	double mantissa = (double)random_signed();

	return ldexp(mantissa, one_in(2) ? 0 : (int)random_between(-200, 200));
}

static void add_entries(struct pair *pair, bool with_keys, unsigned depth);

static void add_value(struct pair *pair, unsigned depth)
{
	/* What Perfetto would lose or round is written as text. */
	static const char *const fixed[][2] = {
		{ "true", "true" },
		{ "false", "false" },
		{ "null", "\"null\"" },
		{ "{}", "\"{}\"" },
		{ "[]", "\"[]\"" },
		{ "NaN", "\"NaN\"" },
		{ "18446744073709551617", "\"18446744073709551617\"" },
	};

	if (depth && one_in(3)) {
		bool is_object = one_in(2);

		add(pair, is_object ? "{" : "[", is_object ? "{" : "[");
		add_entries(pair, is_object, depth - 1);
		add(pair, is_object ? "}" : "]", is_object ? "}" : "]");
	} else if (one_in(3)) {
		add(pair, "\"", "\"");
		add_letters(pair, random_magnitude(one_in(20) ? 16 : 8));
		add(pair, "\"", "\"");
	} else if (one_in(3)) {
		add_integer(pair, random_signed());
	} else if (one_in(2)) {
		add_double(pair, random_double());
	} else {
		const char *const *texts = RANDOM_ITEM(fixed);

		add(pair, texts[0], texts[1]);
	}
}

static void add_entries(struct pair *pair, bool with_keys, unsigned depth)
{
	for (uint64_t left = 1 + random_below(4); left; left--) {
		if (with_keys) {
			add(pair, "\"", "");
			add_letters(pair, 1 + random_magnitude(3));
			add(pair, "\":", ":");
		}
		add_value(pair, depth);
		add(pair, left > 1 ? "," : "", left > 1 ? "," : "");
	}
}

/* Moves time on by a step of any size. */
static void begin_event(struct pair *pair, int64_t *now_ns, const char *phase, const char *dump)
{
	*now_ns += 1 + (int64_t)random_magnitude(54);
	buffer_format(&pair->json, "{\"tid\":2,\"ph\":\"%s\",\"ts\":%" PRId64 "e-3", phase,
		      *now_ns);
	buffer_format(&pair->dump, "%" PRId64 " %s", *now_ns, dump);
}

static void add_named_fields(struct pair *pair)
{
	add(pair, ",\"name\":\"", " name=");
	add_letters(pair, 1 + random_magnitude(8));
	if (one_in(2)) {
		add(pair, "\",\"cat\":\"", " cat=");
		add_letters(pair, 1 + random_magnitude(2));
	}
	add(pair, "\"", "");
	if (!one_in(4)) {
		add(pair, ",\"args\":{", " args=");
		add_entries(pair, true, 4);
		add(pair, "}", "");
	}
}

static void end_endpoint(struct pair *pair, bool has_cpu, int64_t cpu_ns)
{
	if (has_cpu) {
		add(pair, ",\"tts\":", " cpu=");
		add_integer(pair, cpu_ns);
		add(pair, "e-3", "");
	}
	add(pair, "}\n", "\n");
}

static void add_slice(struct pair *pair, int64_t *now_ns, unsigned depth)
{
	bool has_cpu = one_in(2);

	begin_event(pair, now_ns, "B", "B on 1/2");
	add_named_fields(pair);
	end_endpoint(pair, has_cpu, *now_ns / 2);
	if (one_in(2)) {
		begin_event(pair, now_ns, "i", "I on 1/2");
		add_named_fields(pair);
		add(pair, "}\n", "\n");
	}
	if (depth)
		add_slice(pair, now_ns, depth - 1);
	begin_event(pair, now_ns, "E", "E on 1/2");
	end_endpoint(pair, has_cpu, *now_ns / 2);
}

static void slices_and_instants_decode_with_their_args_and_cpu_time(void **state)
{
	EACH_SEED(60)
	{
		struct pair pair = { 0 };
		int64_t now_ns = 0;

		for (int i = 0; i < 10; i++)
			add_slice(&pair, &now_ns, random_below(5));
		settle(&pair);
	}
}

/* Lengths are guessed before they are known, and the guess is wrong near each power of 128. */
static void messages_decode_at_every_length_where_the_length_grows_a_byte(void **state)
{
	const size_t firsts[] = { 0, (1 << 14) - 70, (1 << 21) - 20 }, counts[] = { 200, 80, 1 };

	EACH_SEED(1)
	{
		struct pair pair = { 0 };
		int64_t now_ns = 0;

		for (size_t i = 0; i < COUNT_OF(firsts); i++) {
			for (size_t len = firsts[i]; len < firsts[i] + counts[i]; len++) {
				begin_event(&pair, &now_ns, "i", "I on 1/2");
				add(&pair, ",\"name\":\"n\",\"args\":{\"k\":[\"",
				    " name=n args=k:[\"");
				add_letters(&pair, len);
				add(&pair, "\"]}}\n", "\"]\n");
			}
		}
		settle(&pair);
	}
}

/* These grow the most on their way into the packet, whose room is set aside beforehand. */
static void the_densest_and_deepest_args_fit_their_packet(void **state)
{
	struct pair pair = { 0 };

	add(&pair, "{\"name\":\"n\",\"ts\":0,\"args\":{\"k\":", "0 I on 1/1 name=n args=k:");
	for (int i = 2; i < JSON_MAX_DEPTH; i++)
		add(&pair, "[", "[");
	for (int i = 0; i < 30000; i++)
		add(&pair, "-1,null,", "-1,\"null\",");
	add(&pair, "0", "0");
	for (int i = 2; i < JSON_MAX_DEPTH; i++)
		add(&pair, "]", "]");
	add(&pair, "}}", "\n");
	settle(&pair);
}

/* The first few of each are spelled out, and the rest interned if their length allows. */
static void repeated_strings_decode_to_their_text(void **state)
{
	static const size_t lengths[] = { 7, 8, 119, 120, 1023, 1024 };
	struct buffer texts[300] = { 0 };

	EACH_SEED(3)
	{
		struct pair pair = { 0 };
		int64_t now_ns = 0;

		for (size_t i = 0; i < COUNT_OF(texts); i++)
			random_append_letters(&texts[i], RANDOM_ITEM(lengths));
		for (int i = 0; i < 50; i++) {
			begin_event(&pair, &now_ns, "i", "I on 1/2");
			add(&pair, ",\"name\":\"n\",\"args\":{\"k\":[", " name=n args=k:[");
			for (int j = 0; j < 60; j++) {
				struct str text = buffer_str(&RANDOM_ITEM(texts));

				buffer_format(&pair.json, "\"%.*s\",", STR_ARG(text));
				buffer_format(&pair.dump, "\"%.*s\",", STR_ARG(text));
			}
			add(&pair, "0]}}\n", "0]\n");
		}
		settle(&pair);
		for (size_t i = 0; i < COUNT_OF(texts); i++)
			buffer_free(&texts[i]);
	}
}

static void counters_decode_to_the_same_double(void **state)
{
	EACH_SEED(10)
	{
		struct pair pair = { 0 };
		int64_t now_ns = 0;

		for (int i = 0; i < 200; i++) {
			begin_event(&pair, &now_ns, "C", "C on heap used");
			add(&pair, ",\"name\":\"heap\",\"args\":{\"used\":", " value=");
			add_double(&pair, random_double());
			add(&pair, "}}\n", "\n");
		}
		settle(&pair);
	}
}

static void append_stack(struct buffer *out, const int *parents, int frame)
{
	if (frame)
		append_stack(out, parents, parents[frame]);
	buffer_format(out, "/f%d@/src/%d.js", frame, frame % 7);
}

static void samples_decode_with_their_stacks(void **state)
{
	EACH_SEED(5)
	{
		struct pair pair = { 0 };
		int64_t now_ns = 0;
		int parents[300];

		add(&pair, "{\"stackFrames\":{\"0\":{\"name\":\"f0\",\"category\":\"/src/0.js\"}",
		    "");
		for (int i = 1; i < (int)COUNT_OF(parents); i++) {
			parents[i] = (int)random_between(MAX(i - 3, 0), i - 1);
			buffer_format(
				&pair.json,
				",\"%d\":{\"name\":\"f%d\",\"category\":\"/src/%d.js\",\"parent\":%d}",
				i, i, i % 7, parents[i]);
		}
		add(&pair, "},\"samples\":[", "");
		for (int i = 0; i < 200; i++) {
			int frame = (int)random_below(COUNT_OF(parents));

			begin_event(&pair, &now_ns, "P", "sample of 1/2 ");
			buffer_format(&pair.json, ",\"sf\":%d", frame);
			append_stack(&pair.dump, parents, frame);
			add(&pair, i < 199 ? "}," : "}]}", "\n");
		}
		settle(&pair);
	}
}

static void an_flow_link_leaves_a_begin_and_ends_at_an_end(void **state)
{
	assert_decodes_to(
		STR("{\"name\":\"a\",\"ts\":1,\"dur\":1,\"bind_id\":9,\"flow_out\":true}\n"
		    "{\"name\":\"b\",\"ts\":3,\"dur\":1,\"bind_id\":9,\"flow_in\":true}\n"),
		STR("1000 B on 1/1 name=a out=1\n"
		    "2000 E on 1/1\n"
		    "3000 B on 1/1 name=b\n"
		    "4000 E on 1/1 in=1\n"));
}

static void times_before_zero_move_together_and_an_unfinished_slice_has_no_end(void **state)
{
	assert_decodes_to(STR("{\"name\":\"a\",\"ph\":\"B\",\"ts\":-5}\n"
			      "{\"name\":\"b\",\"ts\":2}\n"),
			  STR("0 B on 1/1 name=a\n"
			      "7000 I on 1/1 name=b\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(slices_and_instants_decode_with_their_args_and_cpu_time),
		TEST(messages_decode_at_every_length_where_the_length_grows_a_byte),
		TEST(the_densest_and_deepest_args_fit_their_packet),
		TEST(repeated_strings_decode_to_their_text),
		TEST(counters_decode_to_the_same_double),
		TEST(samples_decode_with_their_stacks),
		TEST(an_flow_link_leaves_a_begin_and_ends_at_an_end),
		TEST(times_before_zero_move_together_and_an_unfinished_slice_has_no_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
