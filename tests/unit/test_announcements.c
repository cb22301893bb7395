#include <unistd.h>

#include "lib/base/units.h"
#include "lib/fleet/announcement.h"
#include "lib/fleet/announcement_log.h"
#include "lib/spool/store.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

#define START_NS (1000 * NS_PER_SECOND)

static uint64_t take(struct announcement_limit *limit, uint64_t wanted, int64_t now_ns)
{
	uint64_t count = 0;

	while (count < wanted && announcement_limit_take(limit, now_ns, 0))
		count++;
	return count;
}

static void one_host_has_a_burst_and_then_the_rate(void **state)
{
	struct announcement_limit limit = { 0 };

	assert_int_equal(take(&limit, UINT64_MAX, START_NS), 4 * ANNOUNCEMENT_MAX_RATE);
	assert_int_equal(take(&limit, UINT64_MAX, START_NS + NS_PER_SECOND), ANNOUNCEMENT_MAX_RATE);
}

static void traces_that_gathered_over_a_rotation_are_not_limited(void **state)
{
	struct announcement_limit limit = { 0 };
	uint64_t count = 0;

	while (announcement_limit_take(&limit, START_NS, 10 * NS_PER_SECOND))
		count++;
	assert_int_equal(count, 10 * ANNOUNCEMENT_MAX_RATE);
}

/* Host 0 wants 5 a second, and each of the others `wanted`. Returns how many all have announced. */
static uint64_t run_second(struct announcement_limit *limits, size_t count, uint64_t wanted,
			   int64_t now_ns)
{
	uint64_t total = take(&limits[0], 5, now_ns);

	assert_int_equal(total, 5);
	for (size_t i = 1; i < count; i++)
		total += take(&limits[i], wanted, now_ns);
	for (size_t i = 0; i < count; i++)
		announcement_limit_observe(&limits[i], total, now_ns, now_ns);
	return total;
}

static void a_storm_on_many_hosts_settles_at_the_rate_and_spares_a_quiet_one(void **state)
{
	struct announcement_limit limits[200] = { 0 };
	int64_t now_ns = START_NS;
	uint64_t total = 0;

	for (int second = 0; second < 60; second++, now_ns += NS_PER_SECOND) {
		uint64_t count = run_second(limits, COUNT_OF(limits), 1000, now_ns);

		total += second < 20 ? 0 : count;
	}
	assert_in_range(total / 40, ANNOUNCEMENT_MAX_RATE * 8 / 10,
			ANNOUNCEMENT_MAX_RATE * 12 / 10);
	now_ns += NS_PER_MINUTE;
	assert_int_equal(take(&limits[1], UINT64_MAX, now_ns), 4 * ANNOUNCEMENT_MAX_RATE);
}

struct listing {
	struct buffer text;
	uint64_t first_serial;
};

static void list_entry(void *context, const struct announced *entry)
{
	struct listing *listing = context;

	buffer_format(&listing->text, "%" PRIu64 ":%.*s ", entry->segment, (int)entry->ids.len,
		      entry->ids.data);
	listing->first_serial = listing->first_serial ? listing->first_serial : entry->serial;
}

static uint64_t assert_entries(uint64_t after_serial, const char *expected)
{
	struct listing listing = { 0 };

	announcement_log_read(scratch_dir(), after_serial, list_entry, &listing);
	assert_text(buffer_str(&listing.text), str_of(expected));
	buffer_free(&listing.text);
	return listing.first_serial;
}

static void append(struct announcement_log *log, uint64_t segment, const char *ids)
{
	struct announced entry = { segment, { 7, 10 * segment }, START_NS, str_of(ids), 0 };

	assert_int_equal(announcement_log_append(log, scratch_dir(), &entry), 0);
}

static void the_log_goes_on_after_a_torn_entry_and_keeps_its_last_file(void **state)
{
	struct announcement_log log = { 0 };
	char *path = store_path(scratch_dir(), 1, STORE_ANNOUNCED);

	append(&log, 1, "a");
	append(&log, 2, "b");
	append(&log, 2, "torn");
	assert_int_equal(truncate(path, (off_t)log.bytes - 1), 0);
	append(&(struct announcement_log){ 0 }, 3, "c");
	assert_entries(assert_entries(0, "1:a 2:b 3:c "), "2:b 3:c ");
	announcement_log_expire(scratch_dir(), 0);
	assert_entries(0, "1:a 2:b 3:c ");
	announcement_log_expire(scratch_dir(), INT64_MAX);
	assert_entries(0, "3:c ");
	assert_int_equal(announcement_log_position(scratch_dir()).sequence, 30);
	free(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(one_host_has_a_burst_and_then_the_rate),
		TEST(traces_that_gathered_over_a_rotation_are_not_limited),
		TEST(a_storm_on_many_hosts_settles_at_the_rate_and_spares_a_quiet_one),
		TEST(the_log_goes_on_after_a_torn_entry_and_keeps_its_last_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
