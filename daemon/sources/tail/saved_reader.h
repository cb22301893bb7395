/* daemon/sources/tail/saved_reader.h: stores the state that a reader has built from lines that are
 * punched out.
 *
 * That is a v8.log's code map, and it goes in the state directory. Everything here blocks on the
 * disk. */
#pragma once

#include "daemon/sources/tail/tail_offset.h"

/* Stores the reader's state as of `resume_at`. Frees `reader_state`, and returns 0 or a negative
 * errno. */
int saved_reader_store(const char *state_dir, const struct tail_offset *resume_at,
		       struct buffer *reader_state);
/* Returns the offset that it was stored for; 0 if none fits. */
uint64_t saved_reader_load(const char *state_dir, const struct tail_offset *resume_at,
			   struct buffer *reader_state);
/* Lets a file with the same content use the state that is stored for `from`. */
void saved_reader_share(const char *state_dir, const struct tail_offset *from,
			const struct tail_offset *to);
void saved_reader_remove(const char *state_dir, const struct tail_offset *resume_at);
