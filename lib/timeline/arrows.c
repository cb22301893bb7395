#include "lib/timeline/arrows.h"

static void pass_on(struct arrows *arrows, struct event *point, uint16_t end)
{
	point->flags |= end;
	point->arrow = end ? arrows->count : 0;
	arrows->points->put(arrows->points, point);
	point->flags &= (uint16_t)~end;
	point->count = 0;
}

void arrows_put(struct arrows *arrows, struct event *point)
{
	bool is_head = arrows->tail.len && point->kind != EVENT_FLOW_START;

	if (is_head) {
		arrows->count++;
		pass_on(arrows, (struct event *)arrows->tail.data, EVENT_ARROW_OUT);
		pass_on(arrows, point, EVENT_ARROW_IN);
		arrows->tail_passed_on = true;
		/* A slice's "flow_out" feeds every slice that has its id as "flow_in". */
		if (point->kind == EVENT_FLOW_FINISH &&
		    (point->flags & (EVENT_BINDS_OWN | EVENT_ID_GLOBAL)) == EVENT_BINDS_OWN)
			return;
	}
	arrows_end_flow(arrows);
	if (point->kind != EVENT_FLOW_FINISH) {
		buffer_append(&arrows->tail, point, point->size);
		arrows->tail_passed_on = is_head;
	} else if (!is_head) {
		pass_on(arrows, point, 0);
	}
}

void arrows_end_flow(struct arrows *arrows)
{
	if (arrows->tail.len && !arrows->tail_passed_on)
		pass_on(arrows, (struct event *)arrows->tail.data, 0);
	arrows->tail.len = 0;
}

void arrows_free(struct arrows *arrows)
{
	buffer_free(&arrows->tail);
}
