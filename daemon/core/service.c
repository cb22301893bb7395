#include "daemon/core/service.h"

#include <stdlib.h>

#include "daemon/base/libsystemd.h"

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

	*service = (struct service){ .describe = describe, .has_manager = getenv("NOTIFY_SOCKET") };
	uv_timer_init(loop, &service->watchdog);
	if (service->has_manager && libsystemd.sd_watchdog_enabled(0, &period_us) > 0)
		uv_timer_start(&service->watchdog, on_watchdog, 0, MAX(period_us / 3000, 1));
}

void service_notify(struct service *service, const char *state)
{
	struct buffer message = { 0 };

	if (!service->has_manager)
		return;
	buffer_format(&message, "%sSTATUS=", state);
	service->describe(service, &message);
	libsystemd.sd_notify(0, message.data);
	buffer_free(&message);
}

void service_close(struct service *service)
{
	uv_close((uv_handle_t *)&service->watchdog, NULL);
}
