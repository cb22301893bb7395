#include "daemon/core/memory_gauge.h"

#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define PERIOD_MS 1000

struct reading {
	struct task task;
	struct memory_gauge *gauge;
	struct memory_use use;
	void (*done)(struct memory_gauge *gauge, void *context);
	void *context;
};

void memory_gauge_init(struct memory_gauge *gauge, uv_loop_t *loop)
{
	gauge->worker = worker_new(loop, "memory gauge");
	uv_timer_init(loop, &gauge->timer);
}

static uint64_t bytes_at(const char *status, const char *label)
{
	const char *line = status ? strstr(status, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) * KiB : 0;
}

static struct memory_use read_use(void)
{
	struct buffer status = { 0 };

	file_load("/proc/self/status", 64 * KiB, &status);

	struct memory_use use = { bytes_at(status.data, "VmRSS:"),
				  bytes_at(status.data, "VmHWM:") };

	buffer_free(&status);
	return use;
}

static void run(struct task *task)
{
	CONTAINER_OF(task, struct reading, task)->use = read_use();
}

static void after_run(struct task *task)
{
	struct reading *reading = CONTAINER_OF(task, struct reading, task);

	reading->gauge->latest = reading->use;
	if (reading->done)
		reading->done(reading->gauge, reading->context);
	free(reading);
}

void memory_gauge_read(struct memory_gauge *gauge,
		       void (*done)(struct memory_gauge *gauge, void *context), void *context)
{
	struct reading *reading = must_alloc(sizeof(*reading));

	*reading = (struct reading){ .gauge = gauge, .done = done, .context = context };
	worker_submit(gauge->worker, &reading->task, run, after_run);
}

static void on_timer(uv_timer_t *timer)
{
	memory_gauge_read(CONTAINER_OF(timer, struct memory_gauge, timer), NULL, NULL);
}

void memory_gauge_set_periodic(struct memory_gauge *gauge, bool is_periodic)
{
	if (is_periodic)
		uv_timer_start(&gauge->timer, on_timer, 0, PERIOD_MS);
	else
		uv_timer_stop(&gauge->timer);
}

void memory_gauge_close(struct memory_gauge *gauge)
{
	uv_close((uv_handle_t *)&gauge->timer, NULL);
	worker_close(gauge->worker);
}
