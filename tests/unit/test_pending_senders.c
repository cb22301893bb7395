#include "daemon/sources/tail/pending_senders.h"
#include "tests/unit/support/test.h"

enum {
	USER = 1000,
	OTHER_USER
};

static char sender[PROCESS_SENDER_BYTES];

static void the_latest_sender_is_taken_once_and_only_for_its_user(void **state)
{
	struct pending_senders pending = { 0 };

	pending_senders_add(&pending, 7, USER, "earlier", 0);
	pending_senders_add(&pending, 7, USER, "web", 0);
	assert_false(pending_senders_take(&pending, 7, OTHER_USER, 0, sender));
	assert_true(pending_senders_take(&pending, 7, USER, 0, sender));
	assert_string_equal(sender, "web");
	assert_false(pending_senders_take(&pending, 7, USER, 0, sender));
	pending_senders_free(&pending);
}

static void a_sender_expires(void **state)
{
	struct pending_senders pending = { 0 };

	pending_senders_add(&pending, 7, USER, "web", 0);
	pending_senders_add(&pending, 8, USER, "web", 0);
	assert_true(pending_senders_take(&pending, 7, USER, PENDING_SENDER_MS, sender));
	assert_false(pending_senders_take(&pending, 8, USER, PENDING_SENDER_MS + 1, sender));
	pending_senders_free(&pending);
}

static void at_the_limit_a_user_replaces_its_own_oldest(void **state)
{
	struct pending_senders pending = { 0 };

	pending_senders_add(&pending, 1, OTHER_USER, "quiet", 0);
	for (uint64_t inode = 1; inode <= PENDING_SENDERS_MAX; inode++)
		pending_senders_add(&pending, inode, USER, "busy", 0);
	assert_false(pending_senders_take(&pending, 1, USER, 0, sender));
	assert_true(pending_senders_take(&pending, 2, USER, 0, sender));
	assert_true(pending_senders_take(&pending, 1, OTHER_USER, 0, sender));
	pending_senders_free(&pending);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_latest_sender_is_taken_once_and_only_for_its_user),
		TEST(a_sender_expires),
		TEST(at_the_limit_a_user_replaces_its_own_oldest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
