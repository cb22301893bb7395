/* lib/write/speedscope/frames.h: speedscope's shared table of frames, with one index for each. */
#pragma once

#include "lib/base/alloc.h"
#include "lib/base/out_stream.h"
#include "lib/model/catalog.h"

/* Stands for what a merged profile had no room to tell apart. */
#define SPEEDSCOPE_OTHER_FRAME 0

struct speedscope_frames {
	const struct catalog *catalog;
	struct interner frames;
	/* The last use of each name and of each catalog frame, with the index plus one. */
	struct named_frame {
		uint32_t category, index;
	} * of_name;
	uint32_t *of_frame;
	size_t name_capacity, frame_capacity;
};

void speedscope_frames_init(struct speedscope_frames *frames, const struct catalog *catalog);
void speedscope_frames_free(struct speedscope_frames *frames);
uint32_t speedscope_frames_add(struct speedscope_frames *frames, struct frame frame,
			       bool is_function);
/* Writes the JSON array. */
void speedscope_frames_write(const struct speedscope_frames *frames, struct out_stream *out_stream);

ALWAYS_INLINE uint32_t speedscope_frame_of_slice(struct speedscope_frames *frames, uint32_t name,
						 uint32_t category)
{
	ARRAY_RESERVE(frames->of_name, frames->name_capacity, name + 1ul);

	struct named_frame *known = &frames->of_name[name];

	if (unlikely(!known->index || known->category != category))
		*known = (struct named_frame){
			category,
			1 + speedscope_frames_add(
				    frames, (struct frame){ .name = name, .file = category }, false)
		};
	return known->index - 1;
}

ALWAYS_INLINE uint32_t speedscope_frame_of_function(struct speedscope_frames *frames,
						    uint32_t frame)
{
	ARRAY_RESERVE(frames->of_frame, frames->frame_capacity, frame + 1ul);
	if (unlikely(!frames->of_frame[frame]))
		frames->of_frame[frame] =
			1 +
			speedscope_frames_add(frames, catalog_frame(frames->catalog, frame), true);
	return frames->of_frame[frame] - 1;
}
