/* Against the C library's iconv. */
#include <iconv.h>

#include "lib/base/utf8.h"
#include "tests/unit/support/test.h"

/* The length of the first character, or 0 if it is malformed. */
static size_t decode(iconv_t decoder, char *text, size_t len, uint32_t *code_point)
{
	char *from = text, *to = (char *)code_point;
	size_t room = sizeof(*code_point);

	iconv(decoder, &from, &len, &to, &room);
	return room ? 0 : (size_t)(from - text);
}

static void every_code_point_is_written_as_iconv_reads_it(void **state)
{
	iconv_t decoder = iconv_open("UTF-32LE", "UTF-8");

	for (uint32_t code_point = 0; code_point <= 0x10ffff; code_point++) {
		bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
		char text[4];
		size_t len = (size_t)(utf8_put(text, code_point) - text);
		uint32_t decoded = 0;

		assert_int_equal(decode(decoder, text, len, &decoded), len);
		assert_int_equal(decoded, is_surrogate ? UTF8_REPLACEMENT : code_point);
	}
	iconv_close(decoder);
}

static void a_sequence_is_valid_exactly_if_iconv_takes_it(void **state)
{
	static const char tails[][2] = { "\x80\x80", "\xbf\xbf", "\x7f\x80", "\xc0\x80",
					 "\x80\x7f", "\x80\xc0", "\0\0" };
	iconv_t decoder = iconv_open("UTF-32LE", "UTF-8");

	for (unsigned head = 0x8000; head <= 0xffff; head++) {
		for (size_t i = 0; i < COUNT_OF(tails); i++) {
			char text[5] = { (char)(head >> 8), (char)head, tails[i][0], tails[i][1] };
			uint32_t decoded;

			check(utf8_sequence_bytes(text) == decode(decoder, text, 4, &decoded),
			      "%x with tail %zu", head, i);
		}
	}
	iconv_close(decoder);
}

#define REPLACED "\xef\xbf\xbd"

static void repair_replaces_each_malformed_byte_and_nothing_else(void **state)
{
	struct buffer out = { 0 };

	utf8_append_repaired(&out, STR("a\0é\xff€\xed\xa0\x80😀"));
	/* The byte that would complete it lies outside the text. */
	utf8_append_repaired(&out, (struct str){ "€", 2 });
	assert_text(buffer_str(&out),
		    STR("a\0é" REPLACED "€" REPLACED REPLACED REPLACED "😀" REPLACED REPLACED));
	buffer_free(&out);
}

static void printable_text_holds_no_control_character(void **state)
{
	struct buffer out = { 0 };

	utf8_append_printable(&out, STR("\x1b[2J\n\0\x7f\xc2\x9b é\xff"));
	assert_text(buffer_str(&out), STR("\\x1b[2J\\x0a\\x00\\x7f\\x9b é" REPLACED));
	buffer_free(&out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_code_point_is_written_as_iconv_reads_it),
		TEST(a_sequence_is_valid_exactly_if_iconv_takes_it),
		TEST(repair_replaces_each_malformed_byte_and_nothing_else),
		TEST(printable_text_holds_no_control_character),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
