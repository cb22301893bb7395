#include "lib/model/lane.h"

void lane_append_label(struct buffer *out, const struct lane *lane)
{
	if (lane->kind == LANE_ASYNC)
		buffer_format(out, "[async %u]", lane->number);
	else if (lane->kind == LANE_OVERLAP)
		buffer_format(out, "[overlap %u]", lane->number);
	else if (lane->kind == LANE_DEEPER)
		buffer_format(out, "[deeper %u: slices nested past %d levels]", lane->number,
			      LANE_MAX_DEPTH);
	else if (lane->kind == LANE_SAMPLES)
		buffer_append_str(out, STR("[samples]"));
}

void writer_ignore_close(struct writer *writer, int64_t end_ns)
{
	(void)writer, (void)end_ns;
}

void writer_ignore_end(struct writer *writer)
{
	(void)writer;
}
