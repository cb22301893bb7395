/* Every path of json_unescaped_end() that this machine can run, against the definition. */
#include "lib/json/unescaped.h"
#include "tests/unit/support/test.h"

#define READABLE_BYTES 16

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

static void assert_every_path_finds(const char *text, const char *end)
{
	assert_ptr_equal(json_unescaped_end(text), end);
	assert_ptr_equal(json_unescaped_end_portable(text), end);
}

static void all_paths_judge_every_byte_alike_at_every_place(void **state)
{
	char text[130 + 1 + READABLE_BYTES];

	for (size_t place = 0; place < 130; place++) {
		for (unsigned byte = 0; byte < 256; byte++) {
			memset(text, 'a', sizeof(text));
			text[130] = '"';
			text[place] = (char)byte;
			assert_every_path_finds(text, text + (is_plain(byte) ? 130 : place));
		}
	}
}

static void all_paths_find_the_first_of_several_and_stay_within_the_padding(void **state)
{
	EACH_SEED(5000)
	{
		size_t start = random_below(32), end = start + random_magnitude(8);
		char *text = must_alloc(end + 1 + READABLE_BYTES);

		for (size_t i = 0; i <= end + READABLE_BYTES; i++)
			do
				text[i] = (char)random_bits();
			while (i >= start && i <= end && is_plain(text[i]) != (i < end));
		assert_every_path_finds(text + start, text + end);
		free(text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(all_paths_judge_every_byte_alike_at_every_place),
		TEST(all_paths_find_the_first_of_several_and_stay_within_the_padding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
