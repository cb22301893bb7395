/* lib/write/perfetto/args.h: writes an event's args as the annotations of a Perfetto
 * track event. */
#pragma once

#include "lib/model/event.h"
#include "lib/write/perfetto/interning.h"

/* The room that perfetto_put_args() may need. */
static inline size_t perfetto_args_max_bytes(const struct event *event)
{
	return (size_t)event->args_bytes * 8 + 128;
}

char *perfetto_put_args(char *at, struct perfetto_interning *interning, struct str args);
/* Says in "traced" that the slice is a piece of a longer one. */
char *perfetto_put_piece_args(char *at, const struct event *slice, int64_t shift_ns);
/* An annotation whose key is not in the catalog. */
char *perfetto_put_integer_arg(char *at, struct str key, int64_t value);
char *perfetto_put_string_arg(char *at, struct str key, struct str value);
