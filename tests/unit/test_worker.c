#include <pthread.h>

#include "daemon/base/worker.h"
#include "tests/unit/support/waiting.h"

#define JOBS 200

struct job {
	struct task task;
	struct worker *worker;
	pthread_t run_thread, done_thread;
	unsigned run_order, done_order, repeats;
	_Atomic bool is_held, has_started;
};

static uv_loop_t loop;
static _Atomic unsigned run_count, done_count;

static struct worker *start(void)
{
	run_count = done_count = 0;
	assert_int_equal(uv_loop_init(&loop), 0);
	return worker_new(&loop, "test");
}

static void run_job(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);

	job->has_started = true;
	while (job->is_held)
		uv_sleep(1);
	job->run_thread = pthread_self();
	job->run_order = run_count++;
}

static void after_job(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);

	job->done_thread = pthread_self();
	job->done_order = done_count++;
	if (job->repeats) {
		job->repeats--;
		worker_submit(job->worker, task, run_job, after_job);
	}
}

static void submit(struct worker *worker, struct job *job)
{
	job->worker = worker;
	worker_submit(worker, &job->task, run_job, after_job);
}

static void tasks_run_in_order_off_the_loop_and_end_on_it(void **state)
{
	static struct job jobs[JOBS];
	struct worker *worker = start();

	for (unsigned i = 0; i < JOBS; i++)
		submit(worker, &jobs[i]);
	WAIT_UNTIL(run_count == JOBS);
	assert_int_equal(done_count, 0);
	RUN_UNTIL(&loop, done_count == JOBS);
	for (unsigned i = 0; i < JOBS; i++) {
		assert_int_equal(jobs[i].run_order, i);
		assert_int_equal(jobs[i].done_order, i);
		assert_false(pthread_equal(jobs[i].run_thread, pthread_self()));
		assert_true(pthread_equal(jobs[i].done_thread, pthread_self()));
	}
	assert_int_equal(worker_busy_ms(worker), 0);
	assert_true(workers_have_started());
	worker_close(worker);
	finish_loop(&loop);
}

static void closing_waits_for_tasks_and_for_those_that_they_submit(void **state)
{
	static struct job job = { .repeats = 5 };
	struct worker *worker = start();

	submit(worker, &job);
	worker_close(worker);
	finish_loop(&loop);
	assert_int_equal(done_count, 6);
}

static void free_task(struct task *task)
{
	free(task);
	run_count++;
}

static void a_task_without_done_may_free_itself(void **state)
{
	struct worker *worker = start();

	for (unsigned i = 0; i < JOBS; i++)
		worker_submit(worker, must_alloc(sizeof(struct task)), free_task, NULL);
	worker_close(worker);
	finish_loop(&loop);
	assert_int_equal(run_count, JOBS);
}

static void count_handle(uv_handle_t *handle, void *count)
{
	++*(unsigned *)count;
}

static unsigned handle_count(void)
{
	unsigned count = 0;

	uv_walk(&loop, count_handle, &count);
	return count;
}

static void do_nothing(uv_idle_t *idle)
{
}

static void a_hung_task_holds_up_neither_another_worker_nor_the_loop(void **state)
{
	static struct job hung = { .is_held = true }, behind, elsewhere;
	struct worker *worker = start(), *other = worker_new(&loop, "other");

	submit(worker, &hung);
	submit(worker, &behind);
	WAIT_UNTIL(hung.has_started);
	submit(other, &elsewhere);
	RUN_UNTIL(&loop, done_count == 1);
	worker_close(other);
	worker_close(worker);
	RUN_UNTIL(&loop, !uv_loop_alive(&loop));
	assert_true(worker_is_hung(worker));
	assert_false(behind.has_started);

	/* If the task does end, and something else keeps the loop running, the rest follows. */
	uv_idle_t keeps_running;

	uv_idle_init(&loop, &keeps_running);
	uv_idle_start(&keeps_running, do_nothing);
	hung.is_held = false;
	RUN_UNTIL(&loop, handle_count() == 1);
	assert_int_equal(done_count, 3);
	uv_close((uv_handle_t *)&keeps_running, NULL);
	finish_loop(&loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(tasks_run_in_order_off_the_loop_and_end_on_it),
		TEST(closing_waits_for_tasks_and_for_those_that_they_submit),
		TEST(a_task_without_done_may_free_itself),
		TEST(a_hung_task_holds_up_neither_another_worker_nor_the_loop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
