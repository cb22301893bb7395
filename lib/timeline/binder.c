/* In the queue, `order` chains a slice to its points: in a slice and in a bound point it is the
 * distance from the slice to the next point, or NO_POINT. */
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

static struct event *enqueue(struct binder *binder, const struct event *event, uint32_t order)
{
	struct event *copy = buffer_append(&binder->queue, event, event->size);

	copy->order = order;
	return copy;
}

static const struct event *join(struct binder *binder, const struct event *slice)
{
	struct buffer *joined = &binder->joined;

	buffer_reset(joined, BINDER_WINDOW_BYTES);
	buffer_append(joined, slice, slice->size);
	for (uint32_t distance = slice->order; distance != NO_POINT;) {
		const struct event *point = (const struct event *)((const char *)slice + distance);

		buffer_append(joined, point, point->size);
		distance = point->order;
	}
	((struct event *)joined->data)->size = (uint32_t)joined->len;
	return (const struct event *)joined->data;
}

/* Passes on whole events from the front until `kept_bytes` or fewer are left. */
static void release(struct binder *binder, size_t kept_bytes)
{
	size_t at = 0;

	while (binder->queue.len - at > kept_bytes) {
		const struct event *event = (const struct event *)(binder->queue.data + at);

		if (!event_is_flow(event))
			binder->next->put(binder->next,
					  event->order == NO_POINT ? event : join(binder, event));
		else if (event->order == UNBOUND)
			binder->next->put(binder->next, event);
		at += event->size;
	}
	buffer_consume(&binder->queue, at);
	binder->queue_start += at;
	for (at = 0;
	     at < binder->waiting.len && load_u64(binder->waiting.data + at) < binder->queue_start;)
		at += sizeof(uint64_t);
	buffer_consume(&binder->waiting, at);
}

static void bind(struct binder *binder, const struct event *point, const struct candidate *to)
{
	if (!to || to->position < binder->queue_start) {
		enqueue(binder, point, UNBOUND);
		return;
	}

	size_t slice_at = to->position - binder->queue_start,
	       distance = binder->queue.len - slice_at;

	enqueue(binder, point, ((const struct event *)(binder->queue.data + slice_at))->order);
	((struct event *)(binder->queue.data + slice_at))->order = (uint32_t)distance;
}

/* A waiting point keeps its place in the queue, in case no slice comes. */
static void bind_waiting(struct binder *binder, const struct candidate *to)
{
	struct buffer copy = { 0 };

	for (size_t at = 0; at < binder->waiting.len; at += sizeof(uint64_t)) {
		struct event *point =
			(struct event *)(binder->queue.data + (load_u64(binder->waiting.data + at) -
							       binder->queue_start));

		point->order = NO_POINT;
		copy.len = 0;
		bind(binder, buffer_append(&copy, point, point->size), to);
	}
	binder->waiting.len = 0;
	buffer_free(&copy);
}

/* The innermost slice around the point, or failing that one that ends just there. A point that came
 * with its slice goes by name: it has the time of a piece, which several slices may lie around. */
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

static void put_point(struct binder *binder, const struct event *point)
{
	if (!(point->flags & EVENT_BINDS_NEXT)) {
		bind(binder, point, find_slice(binder, point));
		return;
	}
	buffer_append(&binder->waiting, &(uint64_t){ binder->queue_start + binder->queue.len },
		      sizeof(uint64_t));
	enqueue(binder, point, UNBOUND);
}

static void put_candidate(struct binder *binder, const struct event *event)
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
	enqueue(binder, event, NO_POINT);
	if (binder->waiting.len && event->kind == EVENT_SLICE)
		bind_waiting(binder, &binder->open[binder->open_count - 1]);
}

void binder_put(struct binder *binder, const struct event *event)
{
	while (binder->open_count && binder->open[binder->open_count - 1].end_ns < event->ts_ns)
		binder->open_count--;
	if (!binder->open_count && !binder->waiting.len)
		release(binder, 0);
	else if (binder->queue.len > 2 * BINDER_WINDOW_BYTES)
		release(binder, BINDER_WINDOW_BYTES);

	if (event_is_flow(event))
		put_point(binder, event);
	else if (event->kind == EVENT_SLICE || !binder->open_count)
		put_candidate(binder, event);
	else
		enqueue(binder, event, NO_POINT);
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
