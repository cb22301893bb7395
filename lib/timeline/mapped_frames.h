/* lib/timeline/mapped_frames.h: notes the frames of each process's samples, has a frame mapper look
 * them up together, and replaces them as samples are drained.
 *
 * The catalog's frames themselves stay, since processes that share one may differ in the version
 * of its script, or in their right to read it. */
#pragma once

#include "lib/model/frame_mapper.h"
#include "lib/model/track_table.h"

/* Set `max_bytes` and zero the rest. */
struct mapped_frames {
	size_t max_bytes, bytes; /* frames that do not fit keep their names */
	struct process_frames {
		uint64_t *seen; /* a bit for each frame */
		size_t seen_capacity;
		struct frame_change *changes; /* ascending */
		size_t change_count;
	} * processes;
	size_t process_capacity;
	bool has_changes;

	const struct catalog *catalog;
	struct event_consumer consumer, *next;
	struct buffer sample, stack;
	struct recent_change {
		uint32_t process;
		struct frame_change change;
	} * recent;
};

void mapped_frames_note(struct mapped_frames *frames, uint32_t process, struct str stack);
void mapped_frames_look_up(struct mapped_frames *frames, struct frame_mapper *mapper,
			   struct catalog *catalog, const struct track_table *track_table);
/* Returns a consumer that passes events on to `next`, samples with their original frames. */
struct event_consumer *mapped_frames_before(struct mapped_frames *frames,
					    struct event_consumer *next);
void mapped_frames_free(struct mapped_frames *frames);
