/* Events as text with no catalog numbers in it, so that runs can be compared and read. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

/* Like JSON without the outer braces, the keys' quotes or any escapes: `a:1,b:["x",{c:null}]`. */
void dump_args(struct buffer *out, const struct catalog *catalog, struct str args);
/* The frames from the root: "/main@app.js/work@lib.js". */
void dump_stack(struct buffer *out, const struct catalog *catalog, struct str stack);
/* One line, with everything but `order`. */
void dump_event(struct buffer *out, const struct catalog *catalog, const struct event *event);
