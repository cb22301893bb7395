#include "lib/timeline/binder.h"

#include "lib/base/alloc.h"

#define MAX_CANDIDATES 1024
#define NO_POINT 0
#define UNBOUND UINT32_MAX

struct candidate {
	int64_t start_ns, end_ns;
	uint64_t position;
	uint32_t name;
};

/* An entry of the queue. */
struct __attribute__((packed, may_alias)) queued {
	/* Chains a slice to its points. In a slice and in a bound point it is the distance from the
	 * slice to the next point, or NO_POINT. In any other point it is UNBOUND. */
	uint32_t link;
	uint32_t order;
	struct event event;
};

static struct queued *queued_at(const struct binder *binder, size_t offset)
{
	return (struct queued *)(binder->queue.data + offset);
}

ALWAYS_INLINE void enqueue(struct binder *binder, const struct event *event, uint32_t order,
			   uint32_t link)
{
	size_t size = offsetof(struct queued, event) + event->size;
	struct queued *queued = (struct queued *)buffer_room(&binder->queue, size);

	binder->queue.len += size;
	queued->link = link;
	queued->order = order;
	event_copy(&queued->event, event);
}

static const struct event *join(struct binder *binder, size_t slice_at)
{
	const struct queued *slice = queued_at(binder, slice_at);
	struct buffer *joined = &binder->joined;

	buffer_reset(joined, BINDER_WINDOW_BYTES);
	buffer_append(joined, &slice->event, slice->event.size);
	for (uint32_t distance = slice->link; distance != NO_POINT;) {
		const struct queued *point = queued_at(binder, slice_at + distance);

		buffer_append(joined, &point->event, point->event.size);
		distance = point->link;
	}
	((struct event *)joined->data)->size = (uint32_t)joined->len;
	return (const struct event *)joined->data;
}

/* Passes on whole events from the front until `kept_bytes` or fewer are left. */
static void release(struct binder *binder, size_t kept_bytes)
{
	size_t at = 0;

	while (binder->queue.len - at > kept_bytes) {
		const struct queued *queued = queued_at(binder, at);
		const struct event *event = &queued->event;

		if (!event_is_flow(event))
			binder->next->put(binder->next,
					  queued->link == NO_POINT ? event : join(binder, at),
					  queued->order);
		else if (queued->link == UNBOUND)
			binder->next->put(binder->next, event, queued->order);
		at += offsetof(struct queued, event) + event->size;
	}
	buffer_consume(&binder->queue, at);
	binder->queue_start += at;
	for (at = 0;
	     at < binder->waiting.len && load_u64(binder->waiting.data + at) < binder->queue_start;)
		at += sizeof(uint64_t);
	buffer_consume(&binder->waiting, at);
}

static void bind(struct binder *binder, const struct event *point, uint32_t order,
		 const struct candidate *to)
{
	if (!to || to->position < binder->queue_start) {
		enqueue(binder, point, order, UNBOUND);
		return;
	}

	size_t slice_at = to->position - binder->queue_start,
	       distance = binder->queue.len - slice_at;

	enqueue(binder, point, order, queued_at(binder, slice_at)->link);
	queued_at(binder, slice_at)->link = (uint32_t)distance;
}

/* A waiting point keeps its place in the queue, in case no slice comes. */
static void bind_waiting(struct binder *binder, const struct candidate *to)
{
	struct buffer copy = { 0 };

	for (size_t at = 0; at < binder->waiting.len; at += sizeof(uint64_t)) {
		struct queued *point = queued_at(binder, load_u64(binder->waiting.data + at) -
								 binder->queue_start);

		point->link = NO_POINT;
		copy.len = 0;
		bind(binder, buffer_append(&copy, &point->event, point->event.size), point->order,
		     to);
	}
	binder->waiting.len = 0;
	buffer_free(&copy);
}

/* Returns the innermost slice around the point, or else one that ends at its time. A point that
 * came as a field of its slice is matched by name, since several slices may contain its time. */
static const struct candidate *find_slice(const struct binder *binder, const struct event *point)
{
	const struct candidate *around = NULL, *touching = NULL;

	for (size_t i = binder->open_count; i--;) {
		const struct candidate *open = &binder->open[i];
		bool starts_there = open->start_ns == point->ts_ns;

		if (!(point->flags & EVENT_BINDS_OWN)) {
			if (around)
				break;
		} else if (open->name == point->name &&
			   (starts_there || open->end_ns > point->ts_ns)) {
			return open;
		}
		if (!around && (open->end_ns > point->ts_ns || starts_there))
			around = open;
		else if (!touching && open->end_ns == point->ts_ns)
			touching = open;
	}
	return around ? around : touching;
}

/* Perfetto takes the head of an arrow at its slice's begin or end, and not before its tail. A slice
 * that began earlier and never ends has no such place, so there the head stays an instant. */
static bool can_bind(const struct event *point, const struct candidate *to)
{
	return to && !(point->flags & EVENT_FLOW_IN && to->end_ns == INT64_MAX &&
		       to->start_ns < point->ts_ns);
}

static void put_point(struct binder *binder, const struct event *point, uint32_t order)
{
	if (!(point->flags & EVENT_BINDS_NEXT)) {
		const struct candidate *slice = find_slice(binder, point);

		bind(binder, point, order, can_bind(point, slice) ? slice : NULL);
		return;
	}
	buffer_append(&binder->waiting, &(uint64_t){ binder->queue_start + binder->queue.len },
		      sizeof(uint64_t));
	enqueue(binder, point, order, UNBOUND);
}

static void put_candidate(struct binder *binder, const struct event *event, uint32_t order)
{
	if (binder->open_count == MAX_CANDIDATES) {
		binder->open_count /= 2;
		memmove(binder->open, binder->open + binder->open_count,
			binder->open_count * sizeof(*binder->open));
	}
	ARRAY_RESERVE(binder->open, binder->open_capacity, binder->open_count + 1);
	binder->open[binder->open_count++] =
		(struct candidate){ event->ts_ns, event_nesting_end_ns(event),
				    binder->queue_start + binder->queue.len, event->name };
	enqueue(binder, event, order, NO_POINT);
	if (binder->waiting.len && event->kind == EVENT_SLICE)
		bind_waiting(binder, &binder->open[binder->open_count - 1]);
}

void binder_put(struct binder *binder, const struct event *event, uint32_t order)
{
	while (binder->open_count && binder->open[binder->open_count - 1].end_ns < event->ts_ns)
		binder->open_count--;
	if (!binder->open_count && !binder->waiting.len)
		release(binder, 0);
	else if (binder->queue.len > 2 * BINDER_WINDOW_BYTES)
		release(binder, BINDER_WINDOW_BYTES);

	if (event_is_flow(event))
		put_point(binder, event, order);
	else if (event->kind == EVENT_SLICE || !binder->open_count)
		put_candidate(binder, event, order);
	else
		enqueue(binder, event, order, NO_POINT);
}

void binder_end_thread(struct binder *binder)
{
	release(binder, 0);
	binder->open_count = 0;
}

void binder_free(struct binder *binder)
{
	free(binder->open);
	buffer_free(&binder->queue);
	buffer_free(&binder->waiting);
	buffer_free(&binder->joined);
}
