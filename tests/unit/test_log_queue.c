#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log_queue.h"
#include "tests/unit/support/waiting.h"

/* Far more than a pipe and the queue hold. */
#define FLOOD_LINES 20000
#define LINE_FORMAT "line %05u of a log that nobody reads\n"

static int reader, real_stderr;
static struct buffer seen;

/* Makes standard error a pipe. Assertions come after restore_stderr(), so that they are shown. */
static void capture_stderr(int flags)
{
	int ends[2];

	assert_int_equal(pipe2(ends, flags), 0);
	reader = ends[0];
	fcntl(reader, F_SETFL, O_NONBLOCK);
	real_stderr = dup(STDERR_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	buffer_free(&seen);
}

static void read_available(void)
{
	char bytes[4096];

	for (ssize_t len; (len = read(reader, bytes, sizeof(bytes))) > 0;)
		buffer_append_str(&seen, (struct str){ bytes, (size_t)len });
}

static void restore_stderr(void)
{
	read_available();
	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	close(reader);
}

static void flood(void)
{
	for (unsigned i = 0; i < FLOOD_LINES; i++) {
		char line[64];

		snprintf(line, sizeof(line), LINE_FORMAT, i);
		log_queue_write(str_of(line));
	}
}

/* Checks that the lines are whole and in order, and adds up those shown and those reported lost. */
static uint64_t lines_accounted_for(uint64_t *reported)
{
	uint64_t shown = 0;
	long previous = -1;

	*reported = 0;
	for (const char *at = seen.data, *end;
	     at && (end = memchr(at, '\n', (size_t)(seen.data + seen.len - at))); at = end + 1) {
		char expected[64];

		if (!strncmp(at, "traced: ", 8)) {
			*reported += strtoul(at + 8, NULL, 10);
			continue;
		}

		long number = strtol(at + strlen("line "), NULL, 10);

		snprintf(expected, sizeof(expected), LINE_FORMAT, (unsigned)number);
		assert_text(str_between(at, end + 1), str_of(expected));
		assert_true(number > previous);
		previous = number;
		shown++;
	}
	return shown + *reported;
}

static void check_flood(int pipe_flags)
{
	uint64_t before = log_queue_dropped_lines(), reported;

	capture_stderr(pipe_flags);
	flood();
	REPEAT_UNTIL(lines_accounted_for(&reported) >= FLOOD_LINES, read_available());
	restore_stderr();
	assert_int_equal(lines_accounted_for(&reported), FLOOD_LINES);
	assert_true(reported > 0);
	assert_int_equal(log_queue_dropped_lines() - before, reported);
}

/* The queue is the process's, so these tests build on each other. */
static void before_the_start_a_line_is_written_at_once(void **state)
{
	capture_stderr(0);
	log_queue_write(STR("early\n"));
	restore_stderr();
	assert_text(buffer_str(&seen), STR("early\n"));
}

static void lines_that_nobody_reads_are_dropped_and_counted(void **state)
{
	assert_int_equal(log_queue_start(), 0);
	check_flood(0);
}

static void a_non_blocking_descriptor_loses_no_more(void **state)
{
	check_flood(O_NONBLOCK);
}

static void stopping_gives_up_on_a_reader_who_takes_nothing(void **state)
{
	uint64_t reported;

	capture_stderr(0);
	fcntl(reader, F_SETPIPE_SZ, 4096);
	flood();
	log_queue_stop();
	REPEAT_UNTIL(lines_accounted_for(&reported) == FLOOD_LINES, read_available());
	restore_stderr();
}

static void stopping_writes_what_is_queued_and_later_lines_at_once(void **state)
{
	capture_stderr(0);
	log_queue_write(STR("queued\n"));
	log_queue_stop();
	log_queue_write(STR("late\n"));
	restore_stderr();
	assert_text(buffer_str(&seen), STR("queued\nlate\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(before_the_start_a_line_is_written_at_once),
		TEST(lines_that_nobody_reads_are_dropped_and_counted),
		TEST(a_non_blocking_descriptor_loses_no_more),
		TEST(stopping_gives_up_on_a_reader_who_takes_nothing),
		TEST(stopping_writes_what_is_queued_and_later_lines_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
