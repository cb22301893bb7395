/* What every unit test starts from: cmocka, seeded random numbers and a few assertions. */
#pragma once

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "tests/unit/support/random.h"

/* An entry of a test list. After a failure it names the seed; it also removes scratch files. */
#define TEST(function) cmocka_unit_test_teardown(function, test_teardown)
int test_teardown(void **state);

/* An assertion with a message. Unlike cmocka's, the analyser knows that a failure ends the test. */
#define check(condition, ...) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, __VA_ARGS__))
_Noreturn void test_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

/* Shows the first line that differs and, if given, the input that led to it. */
#define assert_text_for(actual, expected, input) \
	test_compare(__FILE__, __LINE__, actual, expected, input)
#define assert_text(actual, expected) assert_text_for(actual, expected, STR(""))
void test_compare(const char *file, int line, struct str actual, struct str expected,
		  struct str input);
