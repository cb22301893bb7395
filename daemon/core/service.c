#include "daemon/core/service.h"

#include <stdlib.h>

#include "daemon/base/libsystemd.h"
#include "daemon/base/worker.h"
#include "lib/base/alloc.h"

/* Further notifications are dropped until systemd takes some. */
#define MAX_UNSENT 256

struct notification {
	struct task task;
	struct service *service;
	struct buffer message;
};

/* It runs on the loop, which never waits for the disk: a full or slow one is not a hang. */
static void on_watchdog(uv_timer_t *timer)
{
	service_notify(CONTAINER_OF(timer, struct service, watchdog), "WATCHDOG=1\n");
}

int service_load(struct error *error)
{
	return getenv("LISTEN_FDS") || getenv("NOTIFY_SOCKET") ? libsystemd_load(error) : 0;
}

void service_init(struct service *service, uv_loop_t *loop,
		  void (*describe)(struct service *service, struct buffer *out))
{
	uint64_t period_us;

	*service = (struct service){ .describe = describe,
				     .worker = getenv("NOTIFY_SOCKET") ? worker_new(loop, "systemd")
								       : NULL };
	uv_timer_init(loop, &service->watchdog);
	if (service->worker && libsystemd.sd_watchdog_enabled(0, &period_us) > 0)
		uv_timer_start(&service->watchdog, on_watchdog, 0, MAX(period_us / 3000, 1));
}

/* It runs on a worker: sd_notify() looks up a path, and blocks while systemd's queue is full. */
static void send_notification(struct task *task)
{
	libsystemd.sd_notify(0, CONTAINER_OF(task, struct notification, task)->message.data);
}

static void on_sent(struct task *task)
{
	struct notification *notification = CONTAINER_OF(task, struct notification, task);

	notification->service->unsent_count--;
	buffer_free(&notification->message);
	free(notification);
}

void service_notify(struct service *service, const char *state)
{
	/* Plain status lines may fill only half of the queue, to leave room for changes of
	 * state. */
	if (!service->worker || service->unsent_count >= (*state ? MAX_UNSENT : MAX_UNSENT / 2))
		return;

	struct notification *notification = must_alloc(sizeof(*notification));

	notification->service = service;
	buffer_format(&notification->message, "%sSTATUS=", state);
	service->describe(service, &notification->message);
	service->unsent_count++;
	worker_submit(service->worker, &notification->task, send_notification, on_sent);
}

void service_close(struct service *service)
{
	uv_close((uv_handle_t *)&service->watchdog, NULL);
	if (service->worker)
		worker_close(service->worker);
	service->worker = NULL;
}
