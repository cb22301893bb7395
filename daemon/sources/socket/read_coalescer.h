/* daemon/sources/socket/read_coalescer.h: makes the loop nap while small reads follow each other
 * closely.
 *
 * Waking for each small write costs ten times what its event does. After a nap the loop finds
 * several, and it is too short for a sender's buffer to fill. */
#pragma once

#include <uv.h>

struct read_coalescer {
	uv_check_t turn_over;
	uint64_t small_reads; /* in close succession */
	int64_t last_read_ns;
};

void read_coalescer_init(struct read_coalescer *read_coalescer, uv_loop_t *loop);
/* `len` is 0 at the end of a stream. */
void read_coalescer_note_read(struct read_coalescer *read_coalescer, size_t len, int64_t now_ns);
void read_coalescer_close(struct read_coalescer *read_coalescer);
