/* A Perfetto file as protobuf-c decodes it, with every interning id looked up. */
#pragma once

#include "lib/base/buffer.h"

/* Appends a line for each track event and sample:
 *
 *	<time> <B, E, I or C> on <track> name=.. cat=.. args=.. cpu=.. value=.. out=.. in=..
 *	<time> sample of <pid>/<tid> <stack>
 *
 * Absent fields are left out. A thread's track is "<pid>/<tid>", and any other goes by its name.
 * Args and stacks are as in dump.h, with doubles as "%a". An unknown field or id fails the test. */
void perfetto_dump(struct buffer *out, struct str file);
