#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/intake/spooler.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/waiting.h"

static uv_loop_t loop;
static struct state_dir dir;
static struct spooler spooler;
static struct catalog catalog;
static struct spool_position added;

/* ---- The disk: these two take the place of the C library's ---- */

static struct disk {
	_Atomic int write_error, sync_error;
	_Atomic bool holds_syncs, drops_unsynced;
	_Atomic unsigned syncs_begun, call_count;
	char calls[256]; /* "w1 s1 " is a write and then a sync of segment 1 */
} disk;

static void note_call(char kind, int fd)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	const char *suffix = readlink(link, path, sizeof(path) - 1) > 0 ? strrchr(path, '.') : NULL;

	if (!suffix || strcmp(suffix, "." STORE_SEGMENT))
		return;

	size_t at = disk.call_count++ * 3;

	if (at + 3 < sizeof(disk.calls))
		memcpy(disk.calls + at, (char[]){ kind, suffix[-1], ' ' }, 3);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	if ((errno = disk.write_error))
		return -1;
	note_call('w', fd);
	return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fdatasync(int fildes)
{
	int error = disk.sync_error;

	disk.syncs_begun++;
	while (disk.holds_syncs)
		uv_sleep(1);
	if (!error) {
		note_call('s', fildes);
		return 0;
	}
	if (disk.drops_unsynced && ftruncate(fildes, 0) < 0)
		abort();
	errno = error;
	return -1;
}

/* ---- The spooler ---- */

static void check_positions(struct spooler *changed)
{
	assert_true(changed->synced.block_count <= changed->written.block_count);
	assert_true(changed->written.block_count <= changed->added_count);
}

static void start_at(struct spool_position last)
{
	memset(&disk, 0, sizeof(disk));
	added = last;
	spooler = (struct spooler){ .on_progress = check_positions };
	catalog_init(&catalog);
	assert_int_equal(uv_loop_init(&loop), 0);
	assert_int_equal(state_dir_open(&dir, scratch_path("state")), 0);
	spooler_init(&spooler, &loop, &dir, last);
}

static void start(void)
{
	start_at((struct spool_position){ 0 });
}

static void stop(void)
{
	RUN_UNTIL(&loop, !spooler_is_busy(&spooler));
	spooler_close(&spooler);
	finish_loop(&loop);
	state_dir_close(&dir);
	catalog_free(&catalog);
}

/* Adds a block whose events are `size` times `letter`. Returns the position after it. */
static struct spool_position add_sized(uint64_t segment, char letter, size_t size)
{
	struct buffer head = { 0 };
	char *bytes = memset(must_alloc(size), letter, size);
	struct str events = { bytes, size };
	uint64_t offset = segment == added.segment ? added.offset : 0;

	block_make_head(&head, &(struct block_chain){ 0 }, &catalog,
			(struct block){ .metadata = STR(""), .events = events });
	spooler_add(&spooler,
		    &(struct spooled_block){ segment, offset, buffer_str(&head), events, false });
	added = (struct spool_position){ added.block_count + 1, segment, offset + head.len + size };
	buffer_free(&head);
	free(bytes);
	return added;
}

/* Every other one of these crosses the end of a page. */
static struct spool_position add(uint64_t segment, char letter)
{
	return add_sized(segment, letter, PAGE_BYTES / 2 + 1);
}

static bool is_at(struct spool_position position, struct spool_position expected)
{
	return !memcmp(&position, &expected, sizeof(position));
}

static void sync_all(void)
{
	spooler_sync(&spooler);
	RUN_UNTIL(&loop, is_at(spooler.synced, added));
}

static void write_all(void)
{
	spooler_flush(&spooler);
	RUN_UNTIL(&loop, is_at(spooler.written, added));
}

/* The segment must have a whole block for each of `letters`, and nothing else. */
static void assert_segment(uint64_t segment, const char *letters)
{
	struct block_file file;
	struct buffer found = { 0 };

	block_file_adopt(&file, store_open(dir.path, segment, STORE_SEGMENT), NULL);
	for (struct block block; block_file_next(&file, &block);)
		buffer_append_str(&found, (struct str){ block.events.data, 1 });
	assert_false(file.damaged);
	assert_int_equal(block_file_close(&file), 0);
	assert_text(buffer_str(&found), str_of(letters));
	buffer_free(&found);
}

static void blocks_share_a_write_and_are_safe_only_after_a_sync(void **state)
{
	start();
	add(1, 'a');
	add(1, 'b');
	assert_false(spooler_is_busy(&spooler));
	disk.holds_syncs = true;
	write_all();
	assert_segment(1, "ab");
	spooler_sync(&spooler);
	RUN_UNTIL(&loop, disk.syncs_begun);
	assert_int_equal(spooler.synced.block_count, 0);
	disk.holds_syncs = false;
	RUN_UNTIL(&loop, is_at(spooler.synced, added));
	spooler_sync(&spooler);
	assert_false(spooler_is_busy(&spooler));
	assert_string_equal(disk.calls, "w1 s1 ");
	stop();
}

static void a_sync_does_not_cover_what_is_written_while_it_runs(void **state)
{
	start();
	disk.holds_syncs = true;

	struct spool_position first = add(1, 'a');

	spooler_sync(&spooler);
	RUN_UNTIL(&loop, disk.syncs_begun);
	add(1, 'b');
	write_all();
	disk.holds_syncs = false;
	RUN_UNTIL(&loop, spooler.synced.block_count);
	assert_true(is_at(spooler.synced, first));
	sync_all();
	assert_string_equal(disk.calls, "w1 w1 s1 s1 ");
	assert_segment(1, "ab");
	stop();
}

static void a_segment_is_synced_before_the_next_is_written(void **state)
{
	start();
	add(1, 'a');
	add(2, 'b');
	add(3, 'c');
	sync_all();
	assert_string_equal(disk.calls, "w1 s1 w2 s2 w3 s3 ");
	assert_segment(1, "a");
	assert_segment(2, "b");
	assert_segment(3, "c");
	stop();
}

static void blocks_of_any_size_are_written_whole_and_in_order(void **state)
{
	EACH_SEED(3)
	{
		static const char letters[] = "abcdefghijkl";

		start();
		for (const char *letter = letters; *letter; letter++) {
			int64_t most = one_in(3) ? 2 * SPOOLER_BUFFER_BYTES : 2 * PAGE_BYTES;

			add_sized(1, *letter, (size_t)random_between(1, most));
			if (one_in(3))
				spooler_flush(&spooler);
			if (one_in(4))
				write_all();
		}
		sync_all();
		assert_int_equal(spooler.waiting_bytes, 0);
		assert_segment(1, letters);
		stop();
		scratch_remove();
	}
}

static void a_failed_write_advances_nothing_and_is_tried_again(void **state)
{
	start();

	struct spool_position safe = add(1, 'a');

	sync_all();
	disk.write_error = ENOSPC;
	add(1, 'b');
	spooler_sync(&spooler);
	RUN_UNTIL(&loop, spooler.error);
	add(1, 'c');
	assert_int_equal(spooler.error, -ENOSPC);
	assert_true(is_at(spooler.written, safe) && is_at(spooler.synced, safe));
	assert_true(spooler_backlog_bytes(&spooler) > 0);
	disk.write_error = 0;
	sync_all();
	assert_int_equal(spooler.error, 0);
	assert_segment(1, "abc");
	stop();
}

/* Syncs block a, and then fails to sync block b. Returns the position after a. */
static struct spool_position fail_second_sync(void)
{
	struct spool_position safe = add(1, 'a');

	sync_all();
	disk.sync_error = EIO;
	add(1, 'b');
	spooler_sync(&spooler);
	RUN_UNTIL(&loop, spooler.error);
	assert_int_equal(spooler.error, -EIO);
	assert_true(is_at(spooler.synced, safe));
	disk.sync_error = 0;
	return safe;
}

static void after_a_failed_sync_only_a_new_copy_counts_as_safe(void **state)
{
	start();
	fail_second_sync();

	ino_t suspect = store_status(dir.path, 1, STORE_SEGMENT).st_ino;

	add(1, 'c');
	sync_all();
	assert_int_not_equal(store_status(dir.path, 1, STORE_SEGMENT).st_ino, suspect);
	assert_int_equal(spooler.error, 0);
	assert_segment(1, "abc");
	stop();
}

static void blocks_that_the_disk_dropped_never_count_as_safe(void **state)
{
	start();
	disk.drops_unsynced = true;

	struct spool_position safe = fail_second_sync();

	RUN_UNTIL(&loop, spooler.has_lost_blocks);
	add(2, 'c');
	spooler_sync(&spooler);
	assert_false(spooler_is_busy(&spooler));
	assert_true(is_at(spooler.synced, safe));
	stop();
}

static void a_segment_that_is_removed_is_made_again_before_it_counts_as_safe(void **state)
{
	start();
	add(1, 'a');
	sync_all();
	assert_int_equal(unlink(scratch_path("state/000001.segment")), 0);
	add(1, 'b');
	sync_all();
	assert_segment(1, "ab");
	stop();
}

static void a_segment_is_continued_after_its_last_whole_block(void **state)
{
	start();

	struct spool_position last = add(1, 'a');

	add_sized(1, 'x', 4 * PAGE_BYTES);
	sync_all();
	stop();

	last.block_count = 0;
	start_at(last);
	add(1, 'b');
	sync_all();
	assert_segment(1, "ab");
	stop();
}

static void a_segment_that_was_found_is_synced_before_the_next_is_written(void **state)
{
	start();

	struct spool_position last = add(1, 'a');

	write_all();
	stop();

	last.block_count = 0;
	start_at(last);
	add(2, 'b');
	sync_all();
	assert_string_equal(disk.calls, "s1 w2 s2 ");
	stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(blocks_share_a_write_and_are_safe_only_after_a_sync),
		TEST(a_sync_does_not_cover_what_is_written_while_it_runs),
		TEST(a_segment_is_synced_before_the_next_is_written),
		TEST(blocks_of_any_size_are_written_whole_and_in_order),
		TEST(a_failed_write_advances_nothing_and_is_tried_again),
		TEST(after_a_failed_sync_only_a_new_copy_counts_as_safe),
		TEST(blocks_that_the_disk_dropped_never_count_as_safe),
		TEST(a_segment_that_is_removed_is_made_again_before_it_counts_as_safe),
		TEST(a_segment_is_continued_after_its_last_whole_block),
		TEST(a_segment_that_was_found_is_synced_before_the_next_is_written),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
