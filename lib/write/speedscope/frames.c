#include "lib/write/speedscope/frames.h"

#include "lib/json/quote.h"
#include "lib/write/format.h"

/* Names times categories could be far more than either; past this many extra, categories are left
 * out. */
#define MAX_FRAMES_WITH_CATEGORY 32768
/* Names that are in no catalog. */
#define OTHER_NAME UINT32_MAX
#define ANONYMOUS_NAME (UINT32_MAX - 1)

void speedscope_frames_init(struct speedscope_frames *frames, const struct catalog *catalog)
{
	*frames = (struct speedscope_frames){
		.catalog = catalog,
		.frames.key_bytes = sizeof(struct frame),
	};
	speedscope_frames_add(frames, (struct frame){ .name = OTHER_NAME }, false);
}

void speedscope_frames_free(struct speedscope_frames *frames)
{
	interner_free(&frames->frames);
	free(frames->of_name);
	free(frames->of_frame);
}

uint32_t speedscope_frames_add(struct speedscope_frames *frames, struct frame frame,
			       bool is_function)
{
	if (is_function && !frame.name)
		frame.name = ANONYMOUS_NAME;
	if (!is_function &&
	    frames->frames.count >=
		    MAX_FRAMES_WITH_CATEGORY + catalog_count(frames->catalog, TABLE_TEXTS) &&
	    interner_find_struct(&frames->frames, &frame, sizeof(frame)) == INTERNER_MISSING)
		frame.file = 0;
	return intern_struct(&frames->frames, &frame, sizeof(frame));
}

static struct str name_of(const struct speedscope_frames *frames, uint32_t name)
{
	if (name == OTHER_NAME)
		return STR("(other calls)");
	if (name == ANONYMOUS_NAME)
		return STR(UNNAMED_FUNCTION);
	return name ? catalog_text(frames->catalog, name) : STR(UNNAMED_SLICE);
}

void speedscope_frames_write(const struct speedscope_frames *frames, struct out_stream *out_stream)
{
	struct buffer *out = &out_stream->buffer;

	for (uint32_t i = 0; i < frames->frames.count; i++) {
		const struct frame *frame = interner_struct(&frames->frames, i);

		buffer_append_str(out, i ? STR(",\n{\"name\":") : STR("[\n{\"name\":"));
		json_append_quoted(out, name_of(frames, frame->name));
		if (frame->file) {
			buffer_append_str(out, STR(",\"file\":"));
			json_append_quoted(out, catalog_text(frames->catalog, frame->file));
		}
		if (frame->line)
			buffer_format(out, ",\"line\":%u", frame->line);
		if (frame->column)
			buffer_format(out, ",\"col\":%u", frame->column);
		buffer_append_str(out, STR("}"));
		out_stream_flush_if_full(out_stream);
	}
	buffer_append_str(out, STR("]"));
}
