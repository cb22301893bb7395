/* lib/write/json_args.h: an event's args as JSON. */
#pragma once

#include "lib/model/args.h"
#include "lib/model/catalog.h"

/* `arg` is from arg_take_whole(). NaN and the infinities become strings. */
void json_append_arg(struct buffer *out, const struct catalog *catalog, struct arg arg);
/* Appends `args` as an object's members, without its braces. */
void json_append_members(struct buffer *out, const struct catalog *catalog, struct str args);
