/* daemon/control/exposition.h: the status in Prometheus's text format. */
#pragma once

#include <json-c/json.h>

#include "lib/base/buffer.h"

void exposition_append(struct buffer *out, const struct json_object *status);
