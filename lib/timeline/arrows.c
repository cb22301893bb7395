#include "lib/timeline/arrows.h"

#define ARROW_FLAGS (EVENT_ARROW_OUT | EVENT_ARROW_IN)

static bool is_carried(const struct event *point)
{
	return point->flags & EVENT_CONTINUED;
}

static struct event *tail_of(const struct arrows *arrows)
{
	return arrows->tail.len ? (struct event *)arrows->tail.data : NULL;
}

static uint64_t next_number(struct arrows *arrows)
{
	arrows->last_number++;
	return arrows->left_open ? (arrows->last_number & (ARROW_SHARED - 1)) | ARROW_SHARED
				 : arrows->last_number;
}

static void pass_on(struct arrows *arrows, struct event *point, uint16_t end, uint64_t number)
{
	point->flags |= end;
	point->arrow = number;
	arrows->points->put(arrows->points, point);
	point->flags &= (uint16_t)~end;
	point->count = 0;
}

static void leave_open(struct arrows *arrows, const struct event *point, uint16_t flags)
{
	if (!arrows->left_open)
		return;

	struct event_extras extras = event_extras(point);
	struct event header = *point;

	header.flags = (uint16_t)((header.flags & ~(ARROW_FLAGS | EVENT_UNFINISHED)) | flags);
	arrows->copy.len = 0;
	arrows->left_open->put(arrows->left_open,
			       event_append(&arrows->copy, &header, STR(""), &extras));
}

static void drop_tail(struct arrows *arrows)
{
	if (arrows->tail.len && !arrows->tail_passed_on)
		pass_on(arrows, tail_of(arrows), 0, 0);
	arrows->tail.len = 0;
}

static void set_tail(struct arrows *arrows, const struct event *point, bool is_passed_on)
{
	drop_tail(arrows);
	buffer_append(&arrows->tail, point, point->size);
	arrows->tail_passed_on = is_passed_on;
	arrows->tail_has_head = is_carried(point) && !(point->flags & EVENT_UNFINISHED);
}

static void pass_on_tail(struct arrows *arrows, uint64_t number)
{
	pass_on(arrows, tail_of(arrows), EVENT_ARROW_OUT, number);
	arrows->tail_passed_on = true;
}

/* It is in an earlier file already. */
static void put_carried(struct arrows *arrows, const struct event *point)
{
	const struct event *tail = tail_of(arrows);

	if (point->flags & EVENT_ARROW_OUT) {
		set_tail(arrows, point, true);
	} else if (tail && !is_carried(tail)) {
		pass_on_tail(arrows, point->arrow);
		arrows->tail_has_head = true;
	} else {
		leave_open(arrows, point, EVENT_ARROW_IN | EVENT_UNFINISHED);
	}
}

/* Returns whether it was passed on. */
static bool put_head(struct arrows *arrows, struct event *point)
{
	const struct event *tail = tail_of(arrows);

	if (tail) {
		if (!is_carried(tail))
			pass_on_tail(arrows, next_number(arrows));
		pass_on(arrows, point, EVENT_ARROW_IN, tail->arrow);
		arrows->tail_has_head = true;
	} else if (arrows->left_open) {
		pass_on(arrows, point, EVENT_ARROW_IN, next_number(arrows));
		leave_open(arrows, point, EVENT_ARROW_IN | EVENT_UNFINISHED);
	}
	return tail || arrows->left_open;
}

/* A finish leaves the flow open for further ones, except one of another Perfetto writer's. */
static bool closes_flow(const struct event *finish)
{
	return (finish->flags & (EVENT_BINDS_OWN | EVENT_ID_GLOBAL | EVENT_ARROW_IN)) ==
	       (EVENT_BINDS_OWN | EVENT_ID_GLOBAL);
}

void arrows_put(struct arrows *arrows, struct event *point)
{
	if (unlikely(is_carried(point))) {
		put_carried(arrows, point);
		return;
	}

	bool closes = closes_flow(point);
	bool is_passed_on = point->kind != EVENT_FLOW_START && put_head(arrows, point);

	if (point->kind != EVENT_FLOW_FINISH)
		set_tail(arrows, point, is_passed_on);
	else if (!is_passed_on)
		pass_on(arrows, point, 0, 0);
	else if (closes)
		drop_tail(arrows);
}

void arrows_end_flow(struct arrows *arrows)
{
	const struct event *tail = tail_of(arrows);

	if (tail && arrows->left_open) {
		if (!arrows->tail_has_head && !is_carried(tail))
			pass_on_tail(arrows, next_number(arrows));
		leave_open(arrows, tail,
			   EVENT_ARROW_OUT | (arrows->tail_has_head ? 0 : EVENT_UNFINISHED));
	}
	drop_tail(arrows);
}

void arrows_free(struct arrows *arrows)
{
	buffer_free(&arrows->tail);
	buffer_free(&arrows->copy);
}
