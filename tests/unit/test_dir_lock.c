#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/dir_lock.h"
#include "lib/base/file.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

/* To flock(), another descriptor is the same as another process. Returns it, or -1 if refused. */
static int lock_as_another(const char *name)
{
	int fd = open(scratch_path(name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	check(fd >= 0, "cannot open %s", name);
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	close(fd);
	return -1;
}

static bool is_locked(const char *name)
{
	int fd = lock_as_another(name);

	if (fd >= 0)
		close(fd);
	return fd < 0;
}

static int take(struct dir_lock **lock, const char *name)
{
	return dir_lock_take(lock, scratch_path(name), 0700);
}

static void a_missing_directory_is_made_and_locked_until_released(void **state)
{
	struct dir_lock *lock = NULL;
	struct stat status;

	assert_int_equal(take(&lock, "a/b"), 0);
	assert_int_equal(stat(scratch_path("a/b"), &status), 0);
	assert_int_equal(status.st_mode & 0777, 0700);
	assert_true(is_locked("a/b"));
	dir_lock_release(lock);
	assert_false(is_locked("a/b"));
}

static void locks_by_two_names_last_until_both_are_released(void **state)
{
	struct dir_lock *first = NULL, *second = NULL;

	assert_int_equal(symlink("dir", scratch_path("link")), 0);
	assert_int_equal(take(&first, "dir"), 0);
	assert_int_equal(take(&first, "link"), 0);
	assert_int_equal(take(&second, "link"), 0);
	dir_lock_release(first);
	assert_true(is_locked("dir"));
	dir_lock_release(second);
	assert_false(is_locked("dir"));
}

static void a_lock_moves_only_if_the_new_directory_can_be_had(void **state)
{
	struct dir_lock *lock = NULL;

	assert_int_equal(mkdir(scratch_path("new"), 0700), 0);
	scratch_write(scratch_path("file"), STR(""));

	int other = lock_as_another("new");

	assert_int_equal(take(&lock, "old"), 0);
	assert_int_equal(take(&lock, "new"), -EWOULDBLOCK);
	assert_int_equal(take(&lock, "file"), -ENOTDIR);
	assert_true(dir_lock_is_at(lock, scratch_path("old")));
	assert_true(is_locked("old"));
	close(other);
	assert_int_equal(take(&lock, "new"), 0);
	assert_true(is_locked("new"));
	assert_false(is_locked("old"));
	dir_lock_release(lock);
}

static void a_lock_follows_a_directory_that_is_renamed(void **state)
{
	struct dir_lock *lock = NULL;
	char *moved = must_strdup(scratch_path("moved"));

	assert_int_equal(take(&lock, "dir"), 0);
	assert_int_equal(rename(scratch_path("dir"), moved), 0);
	assert_false(dir_lock_is_at(lock, scratch_path("dir")));
	assert_true(file_is_at(dir_lock_fd(lock), moved));
	assert_int_equal(take(&lock, "dir"), 0);
	assert_true(is_locked("dir"));
	assert_false(is_locked("moved"));
	dir_lock_release(lock);
	free(moved);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_missing_directory_is_made_and_locked_until_released),
		TEST(locks_by_two_names_last_until_both_are_released),
		TEST(a_lock_moves_only_if_the_new_directory_can_be_had),
		TEST(a_lock_follows_a_directory_that_is_renamed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
