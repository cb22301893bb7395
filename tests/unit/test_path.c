#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/path.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

static void enter_tree(void)
{
	static const char *const links[][2] = {
		{ "link", "dir" },          { "deep", "dir/sub" }, { "dangling", "dir/new" },
		{ "dir/sub/up", "../new" }, { "loop", "loop" },
	};

	assert_int_equal(chdir(scratch_dir()), 0);
	assert_int_equal(mkdir("dir", 0700), 0);
	assert_int_equal(mkdir("dir/sub", 0700), 0);
	for (size_t i = 0; i < COUNT_OF(links); i++)
		assert_int_equal(symlink(links[i][1], links[i][0]), 0);
	assert_int_equal(symlink(scratch_path("dir/new"), "absolute"), 0);
}

static void expect(bool is_same, const char *a, const char *b)
{
	check(is_same_path(a, b) == is_same && is_same_path(b, a) == is_same, "%s and %s %s", a, b,
	      is_same ? "differ" : "are the same");
}

static void spellings_of_an_existing_directory_are_the_same(void **state)
{
	enter_tree();
	expect(true, "dir", "./dir//");
	expect(true, "dir", scratch_path("dir"));
	expect(true, "dir", "link");
	expect(true, "/", "/..");
	expect(false, "dir", "dir/sub");
}

static void two_dots_after_a_link_lead_to_its_targets_parent(void **state)
{
	enter_tree();
	expect(true, "deep/..", "dir");
	expect(false, "deep/..", ".");
}

static void paths_that_do_not_exist_yet_compare_by_where_they_will_be(void **state)
{
	enter_tree();
	expect(true, "dir/new/a", "link/new/./a/");
	expect(true, "dir/new", "dir/new/a/..");
	expect(true, "dir/sub", "new/../link/sub");
	expect(false, "dir/new", "dir/newer");
	expect(false, "dir/new", "new");
	expect(false, "new/dir", "dir");
}

static void a_dangling_link_leads_to_where_its_target_will_be(void **state)
{
	enter_tree();
	expect(true, "dangling/a", "dir/new/a");
	expect(true, "absolute", "dir/new");
	expect(true, "deep/up", "dir/new");
	expect(false, "dangling", "dir");
}

static void a_loop_of_links_ends(void **state)
{
	enter_tree();
	expect(true, "loop", "./loop");
	expect(false, "loop", "dir");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(spellings_of_an_existing_directory_are_the_same),
		TEST(two_dots_after_a_link_lead_to_its_targets_parent),
		TEST(paths_that_do_not_exist_yet_compare_by_where_they_will_be),
		TEST(a_dangling_link_leads_to_where_its_target_will_be),
		TEST(a_loop_of_links_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
