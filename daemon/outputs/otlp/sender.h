/* daemon/outputs/otlp/sender.h: sends a queue's requests to its back end, on a worker of its own.
 *
 * One request is under way at a time, so a crash repeats at most one. Call these on the loop. */
#pragma once

#include <uv.h>

#include "daemon/base/json.h"
#include "daemon/config/endpoint.h"
#include "daemon/queue/queue.h"

/* `when_closed` is called once it has stopped. */
struct sender *sender_start(uv_loop_t *loop, struct queue *queue, const struct endpoint *endpoint,
			    void (*when_closed)(void *context), void *context);
/* The next request uses these settings and reads their files again, with no pause before it. */
void sender_configure(struct sender *sender, const struct endpoint *endpoint);
/* If `drains`, it first sends what it can in a few seconds. It frees itself afterwards. */
void sender_stop(struct sender *sender, bool drains);
void sender_describe(struct sender *sender, struct json_object *row);
