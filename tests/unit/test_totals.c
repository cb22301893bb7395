#include <stdio.h>

#include "daemon/base/totals.h"
#include "tests/unit/support/test.h"

static void sources_past_the_limit_share_a_row(void **state)
{
	struct totals totals = { 0 };

	for (unsigned i = 0; i < TOTALS_MAX_SOURCES + 3; i++) {
		char name[16];

		snprintf(name, sizeof(name), "%u", i);
		totals_row(&totals, str_of(name))->received++;
		assert_int_equal(totals_has_row(&totals, str_of(name)), i < TOTALS_MAX_SOURCES);
	}
	assert_int_equal(totals_row(&totals, STR("0"))->received, 1);
	assert_int_equal(totals_row(&totals, STR(TOTALS_OTHER_SOURCES))->received, 3);
	assert_int_equal(totals_sum(&totals).received, TOTALS_MAX_SOURCES + 3);
	totals_free(&totals);
}

static void add_closed_segment(struct totals *totals, struct str source, struct counts counts)
{
	struct catalog catalog;
	struct source_counts by_source = { 0 };

	catalog_init(&catalog);
	*counts_of_source(&by_source, catalog_add_text(&catalog, source)) = counts;
	counts_of_source(&by_source, catalog_add_text(&catalog, STR("silent")));
	totals_add_source_counts(totals, &by_source, &catalog);
	source_counts_free(&by_source);
	catalog_free(&catalog);
}

static void only_what_closed_segments_left_pending_is_lost(void **state)
{
	struct totals totals = { 0 };
	struct counts *web = totals_row(&totals, STR("web"));

	web->received = 10;
	web->reasons[REASON_BAD_JSON] = 1;
	totals_note_rotation(&totals, 2);
	web->received += 100;
	add_closed_segment(
		&totals, STR("web"),
		(struct counts){ .written = 4,
				 .reasons = { [REASON_RULE] = 2, [REASON_BAD_UTF8] = 1 } });
	assert_int_equal(totals_count_lost(&totals), 3);
	assert_int_equal(web->reasons[REASON_SEGMENT_LOST], 3);
	assert_int_equal(totals_count_lost(&totals), 0);
	assert_false(totals_has_row(&totals, STR("silent")));

	totals_note_rotation(&totals, 3);
	add_closed_segment(&totals, STR("web"), (struct counts){ .written = 100 });
	assert_int_equal(totals_count_lost(&totals), 0);
	totals_free(&totals);
}

static void a_surplus_of_one_source_hides_no_loss_of_another(void **state)
{
	struct totals totals = { 0 };

	add_closed_segment(&totals, STR("surplus"), (struct counts){ .written = 5 });
	add_closed_segment(&totals, STR("short"), (struct counts){ .received = 7, .written = 5 });
	assert_int_equal(totals_count_lost(&totals), 2);
	assert_int_equal(totals_row(&totals, STR("surplus"))->reasons[REASON_SEGMENT_LOST], 0);
	totals_free(&totals);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(sources_past_the_limit_share_a_row),
		TEST(only_what_closed_segments_left_pending_is_lost),
		TEST(a_surplus_of_one_source_hides_no_loss_of_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
