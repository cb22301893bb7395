#include <errno.h>

#include "daemon/outputs/scheduler.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/waiting.h"

#define OUTPUT_COUNT 2

static uv_loop_t loop;
static struct state_dir dir;
static struct totals totals;
static struct output_context context;
static struct scheduler scheduler;

/* ---- A kind of output that only notes what it is given ---- */

static struct probe {
	_Atomic int error;
	_Atomic bool hangs;
	_Atomic bool passes_checks; /* as a full disk does: only a segment fails */
	char segments[32];          /* a digit for each that it has delivered */
} probes[OUTPUT_COUNT];
static unsigned pass_count;
static bool retries_at_once; /* as if a pass took longer than the wait for a retry */

static struct probe *probe_of(const struct delivery *delivery)
{
	return &probes[*delivery->settings->dir - 'a'];
}

static void admit(struct delivery *delivery, struct segment *segment)
{
	pass_count += delivery->settings == delivery->spool.config->outputs;
}

static void deliver(struct delivery *delivery)
{
	while (probe_of(delivery)->hangs)
		uv_sleep(1);
	if (probe_of(delivery)->error && (delivery->segment || !probe_of(delivery)->passes_checks))
		DELIVERY_FAIL(delivery, probe_of(delivery)->error, "it is broken");
}

static void report(struct delivery *delivery)
{
	char *segments = probe_of(delivery)->segments;

	if (delivery->segment && !delivery->err)
		segments[strlen(segments)] = (char)('0' + delivery->segment);
}

static const struct output_kind probe_kind = { .output_bytes = sizeof(struct output),
					       .delivery_bytes = sizeof(struct delivery),
					       .admit = admit,
					       .deliver = deliver,
					       .report = report };

/* ---- The daemon's side ---- */

static void on_progress(struct scheduler *unused, uint64_t freed_bytes)
{
	if (retries_at_once)
		scheduler_retry_now(&scheduler);
}

static struct config *config_of(const char *names)
{
	struct config *config = config_new();

	for (const char *name = names; *name; name++)
		*config_add_output(config) =
			(struct output_config){ .syntax = &probe_kind.syntax,
						.dir = must_format("%c", *name) };
	config->state_dir = must_strdup(scratch_dir());
	return config;
}

static void start(uint64_t open_segment)
{
	static const struct clock_steps steps;
	static const int64_t boot_shift_ns;
	static const uint64_t last_span_segment;
	struct config *config = config_of("ab");
	struct error error;

	memset(probes, 0, sizeof(probes));
	pass_count = 0;
	retries_at_once = false;
	uv_loop_init(&loop);
	assert_int_equal(state_dir_open(&dir, scratch_dir()), 0);
	context = (struct output_context){ .loop = &loop, .totals = &totals };
	scheduler = (struct scheduler){ .state_dir = &dir,
					.last_span_segment = &last_span_segment,
					.steps = &steps,
					.boot_shift_ns = &boot_shift_ns,
					.first_own_segment = open_segment,
					.on_progress = on_progress };
	assert_int_equal(
		output_set_open(&scheduler.outputs, &context, config, &(uint64_t){ 0 }, &error), 0);
	config_release(config);
	scheduler_init(&scheduler, 1);
	output_set_start(&scheduler.outputs);
	scheduler_spool_synced(&scheduler, open_segment, 0);
}

/* Segments with no events, from the open one up to `last`. */
static void close_segments(uint64_t last)
{
	for (uint64_t segment = scheduler.open_segment; segment <= last; segment++) {
		char *path = store_path(dir.path, segment, STORE_SEGMENT);

		scratch_write(path, STR(""));
		free(path);
	}
	scheduler_spool_synced(&scheduler, last + 1, 0);
}

/* Returns the failure. */
static const char *run_until_tried(void)
{
	static struct error failure;

	RUN_UNTIL(&loop, scheduler_has_tried(&scheduler, scheduler.open_segment, &failure));
	return failure.text;
}

static void stop(void)
{
	RUN_UNTIL(&loop, scheduler_conclude(&scheduler));
	scheduler_close(&scheduler);
	finish_loop(&loop);
	state_dir_close(&dir);
}

static void outputs_at_one_segment_share_a_pass(void **state)
{
	start(1);
	close_segments(3);
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "123");
	assert_string_equal(probes[1].segments, "123");
	assert_int_equal(pass_count, 3);
	stop();
}

static void a_failing_output_is_retried_alone_and_costs_no_pass_meanwhile(void **state)
{
	start(1);
	probes[1].error = -EIO;
	close_segments(2);
	assert_string_equal(run_until_tried(), "it is broken");
	assert_string_equal(probes[0].segments, "12");
	assert_true(scheduler_has_failures(&scheduler));

	unsigned passes_before = pass_count;

	scheduler_retry_now(&scheduler);
	assert_string_equal(run_until_tried(), "it is broken");
	assert_int_equal(pass_count, passes_before);

	probes[1].error = 0;
	scheduler_retry_now(&scheduler);
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "12");
	assert_string_equal(probes[1].segments, "12");
	assert_false(scheduler_has_failures(&scheduler));
	stop();
}

static void an_output_that_hangs_is_left_behind_and_catches_up(void **state)
{
	start(1);
	probes[1].hangs = true;
	close_segments(3);
	RUN_UNTIL(&loop, !strcmp(probes[0].segments, "123"));
	assert_string_equal(probes[1].segments, "");
	probes[1].hangs = false;
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "123");
	assert_string_equal(probes[1].segments, "123");
	stop();
}

static void a_later_process_goes_on_from_each_cursor(void **state)
{
	start(1);
	close_segments(1);
	run_until_tried();
	probes[1].error = -EIO;
	close_segments(3);
	run_until_tried();
	stop();

	start(4);
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "");
	assert_string_equal(probes[1].segments, "23");
	stop();
}

static void a_new_configuration_applies_from_its_own_segment(void **state)
{
	struct config *config = config_of("a");

	start(1);
	scheduler_configure(&scheduler, config, 3);
	config_release(config);
	close_segments(4);
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "1234");
	assert_string_equal(probes[1].segments, "12");
	stop();
}

static void a_slow_output_does_not_prolong_the_old_configuration(void **state)
{
	struct config *config = config_of("b");

	start(1);
	RUN_UNTIL(&loop, scheduler_is_configured(&scheduler));
	probes[1].hangs = true;
	scheduler_configure(&scheduler, config, 2);
	config_release(config);
	close_segments(2);
	RUN_UNTIL(&loop, scheduler_is_configured(&scheduler));
	probes[1].hangs = false;
	assert_string_equal(run_until_tried(), "");
	assert_string_equal(probes[0].segments, "1");
	assert_string_equal(probes[1].segments, "12");
	stop();
}

static void constant_retries_hold_up_neither_other_outputs_nor_a_reload(void **state)
{
	struct config *config = config_of("ab");

	start(1);
	probes[1].error = -EIO;
	probes[1].passes_checks = retries_at_once = true;
	scheduler_configure(&scheduler, config, 3);
	config_release(config);
	close_segments(4);
	RUN_UNTIL(&loop, !strcmp(probes[0].segments, "1234"));
	assert_true(scheduler_is_configured(&scheduler));
	probes[1].error = 0;
	RUN_UNTIL(&loop, !strcmp(probes[1].segments, "1234"));
	retries_at_once = false;
	stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(outputs_at_one_segment_share_a_pass),
		TEST(a_failing_output_is_retried_alone_and_costs_no_pass_meanwhile),
		TEST(an_output_that_hangs_is_left_behind_and_catches_up),
		TEST(a_later_process_goes_on_from_each_cursor),
		TEST(a_new_configuration_applies_from_its_own_segment),
		TEST(a_slow_output_does_not_prolong_the_old_configuration),
		TEST(constant_retries_hold_up_neither_other_outputs_nor_a_reload),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
