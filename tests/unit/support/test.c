#include "tests/unit/support/test.h"

#include <stdio.h>

#include "lib/base/utf8.h"
#include "tests/unit/support/scratch.h"

#define MAX_SHOWN_BYTES 2000

int test_teardown(void **state)
{
	random_report_unfinished_seed();
	return scratch_remove();
}

void test_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_fail(file, line);
	abort();
}

static void show(const char *label, struct str text)
{
	struct buffer shown = { 0 };

	utf8_append_printable(&shown, (struct str){ text.data, MIN(text.len, MAX_SHOWN_BYTES) });
	fprintf(stderr, "%9s: %.*s\n", label, STR_ARG(buffer_str(&shown)));
	buffer_free(&shown);
}

static struct str first_line(struct str text)
{
	const char *newline = memchr(text.data, '\n', text.len);

	return newline ? str_between(text.data, newline) : text;
}

void test_compare(const char *file, int line, struct str actual, struct str expected,
		  struct str input)
{
	size_t start = 0;

	if (str_equal(actual, expected))
		return;
	for (size_t i = 0; i < MIN(actual.len, expected.len) && actual.data[i] == expected.data[i];
	     i++)
		if (actual.data[i] == '\n')
			start = i + 1;
	if (input.len)
		show("input", input);
	show("actual", first_line(str_after(actual, start)));
	show("expected", first_line(str_after(expected, start)));
	test_fail(file, line, "the texts differ");
}
