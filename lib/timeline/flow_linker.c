#include "lib/timeline/flow_linker.h"

#define FLOW_DIRECTIONS (EVENT_FLOW_OUT | EVENT_FLOW_IN)

static bool is_carried(const struct event *point)
{
	return point->flags & EVENT_CONTINUED;
}

static struct event *tail_of(const struct flow_linker *flow_linker)
{
	return flow_linker->tail.len ? (struct event *)flow_linker->tail.data : NULL;
}

static uint64_t next_number(struct flow_linker *flow_linker)
{
	flow_linker->last_number++;
	return flow_linker->left_open
		       ? (flow_linker->last_number & (FLOW_LINK_SHARED - 1)) | FLOW_LINK_SHARED
		       : flow_linker->last_number;
}

static void pass_on(struct flow_linker *flow_linker, struct event *point, uint32_t order,
		    uint16_t end, uint64_t number)
{
	point->flags |= end;
	point->flow_link = number;
	flow_linker->points->put(flow_linker->points, point, order);
	point->flags &= (uint16_t)~end;
	point->count = 0;
}

static void leave_open(struct flow_linker *flow_linker, const struct event *point, uint32_t order,
		       uint16_t flags)
{
	if (!flow_linker->left_open)
		return;

	struct event_extras extras = event_extras(point);
	struct event header = *point;

	header.flags = (uint16_t)((header.flags & ~(FLOW_DIRECTIONS | EVENT_UNFINISHED)) | flags);
	flow_linker->copy.len = 0;
	flow_linker->left_open->put(flow_linker->left_open,
				    event_append(&flow_linker->copy, &header, STR(""), &extras),
				    order);
}

static void drop_tail(struct flow_linker *flow_linker)
{
	if (flow_linker->tail.len && !flow_linker->tail_passed_on)
		pass_on(flow_linker, tail_of(flow_linker), flow_linker->tail_order, 0, 0);
	flow_linker->tail.len = 0;
}

static void set_tail(struct flow_linker *flow_linker, const struct event *point, uint32_t order,
		     bool is_passed_on)
{
	drop_tail(flow_linker);
	buffer_append(&flow_linker->tail, point, point->size);
	flow_linker->tail_order = order;
	flow_linker->tail_passed_on = is_passed_on;
	flow_linker->tail_has_head = is_carried(point) && !(point->flags & EVENT_UNFINISHED);
}

static void pass_on_tail(struct flow_linker *flow_linker, uint64_t number)
{
	pass_on(flow_linker, tail_of(flow_linker), flow_linker->tail_order, EVENT_FLOW_OUT, number);
	flow_linker->tail_passed_on = true;
}

/* A point from the checkpoint is in an earlier file, so it is not passed on again. */
static void put_carried(struct flow_linker *flow_linker, const struct event *point, uint32_t order)
{
	const struct event *tail = tail_of(flow_linker);

	if (point->flags & EVENT_FLOW_OUT) {
		set_tail(flow_linker, point, order, true);
	} else if (tail && !is_carried(tail)) {
		pass_on_tail(flow_linker, point->flow_link);
		flow_linker->tail_has_head = true;
	} else {
		leave_open(flow_linker, point, order, EVENT_FLOW_IN | EVENT_UNFINISHED);
	}
}

/* Returns whether it was passed on. */
static bool put_head(struct flow_linker *flow_linker, struct event *point, uint32_t order)
{
	const struct event *tail = tail_of(flow_linker);

	if (tail) {
		if (!is_carried(tail))
			pass_on_tail(flow_linker, next_number(flow_linker));
		pass_on(flow_linker, point, order, EVENT_FLOW_IN, tail->flow_link);
		flow_linker->tail_has_head = true;
	} else if (flow_linker->left_open) {
		pass_on(flow_linker, point, order, EVENT_FLOW_IN, next_number(flow_linker));
		leave_open(flow_linker, point, order, EVENT_FLOW_IN | EVENT_UNFINISHED);
	}
	return tail || flow_linker->left_open;
}

/* More finishes may follow a finish, except in a Perfetto file that another program wrote. */
static bool closes_flow(const struct event *finish)
{
	return (finish->flags & (EVENT_BINDS_OWN | EVENT_ID_GLOBAL | EVENT_FLOW_IN)) ==
	       (EVENT_BINDS_OWN | EVENT_ID_GLOBAL);
}

void flow_linker_put(struct flow_linker *flow_linker, struct event *point, uint32_t order)
{
	if (unlikely(is_carried(point))) {
		put_carried(flow_linker, point, order);
		return;
	}

	bool closes = closes_flow(point);
	bool is_passed_on = point->kind != EVENT_FLOW_START && put_head(flow_linker, point, order);

	if (point->kind != EVENT_FLOW_FINISH)
		set_tail(flow_linker, point, order, is_passed_on);
	else if (!is_passed_on)
		pass_on(flow_linker, point, order, 0, 0);
	else if (closes)
		drop_tail(flow_linker);
}

void flow_linker_end_flow(struct flow_linker *flow_linker)
{
	const struct event *tail = tail_of(flow_linker);

	if (tail && flow_linker->left_open) {
		if (!flow_linker->tail_has_head && !is_carried(tail))
			pass_on_tail(flow_linker, next_number(flow_linker));
		leave_open(flow_linker, tail, flow_linker->tail_order,
			   EVENT_FLOW_OUT | (flow_linker->tail_has_head ? 0 : EVENT_UNFINISHED));
	}
	drop_tail(flow_linker);
}

void flow_linker_free(struct flow_linker *flow_linker)
{
	buffer_free(&flow_linker->tail);
	buffer_free(&flow_linker->copy);
}
