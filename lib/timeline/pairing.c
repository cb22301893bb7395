/* An end closes the latest open begin of its name, or with no name the latest of all.
 *
 * On a thread, an end whose name matches nothing has either lost its begin, or comes from a
 * producer that names ends differently. So it becomes the fallback of the latest begin, and closes
 * that only if no end of the right name follows. */
#include "lib/timeline/pairing.h"

#include "lib/base/alloc.h"
#include "lib/model/args.h"
#include "lib/timeline/order.h"

#define MAX_DOUBTFUL 64
#define NOT_FOUND SIZE_MAX

struct open_begin {
	uint32_t name, process;
	size_t offset;   /* in `held` */
	size_t fallback; /* 1 + the offset of an end, or 0 */
};

static struct ordered_event *held_at(const struct pairing *pairing, size_t offset)
{
	return (struct ordered_event *)(pairing->held.data + offset);
}

static size_t hold(struct pairing *pairing, const struct event *event, uint32_t order)
{
	size_t size = ordered_event_bytes(event);

	pairing->largest_bytes = MAX(pairing->largest_bytes, size);
	ordered_event_put(buffer_room(&pairing->held, size), event, order);
	pairing->held.len += size;
	return pairing->held.len - size;
}

static void count_stray(struct pairing *pairing, const struct ordered_event *held)
{
	const struct event *end = &held->event;

	if (!(end->flags & EVENT_UNFINISHED)) {
		counts_of_source(pairing->source_counts, end->source)->reasons[REASON_STRAY_END] +=
			end->count;
		return;
	}

	struct buffer copy = { 0 };
	struct event *instant = buffer_append(&copy, end, end->size);

	instant->kind = EVENT_INSTANT;
	instant->flags &= (uint16_t)~EVENT_UNFINISHED;
	instant->dur_ns = 0;
	pairing->slices->put(pairing->slices, instant, held->order);
	buffer_free(&copy);
}

/* For a copy of a begin. */
ALWAYS_INLINE void make_slice(struct event *event, int64_t end_ns)
{
	event->kind = EVENT_SLICE;
	/* An end can arrive after its slice was cut at a later time. */
	event->ts_ns = MIN(event->ts_ns, end_ns);
	event->dur_ns = end_ns - event->ts_ns;
}

struct event *slice_of_begin(struct buffer *out, const struct event *begin, int64_t end_ns,
			     unsigned flags)
{
	buffer_reset(out, MiB);

	struct event *slice = buffer_append(out, begin, begin->size);

	make_slice(slice, end_ns);
	slice->flags |= (uint16_t)flags;
	return slice;
}

/* Returns a copy of the begin with the args and fields of both. Those of the end win. */
static struct event *merge(struct pairing *pairing, const struct event *begin,
			   const struct event *end)
{
	struct event_extras extras = event_extras(begin);
	struct buffer *out = &pairing->slice;

	if (unlikely(end->flags & EVENT_HAS_FIELDS)) {
		pairing->fields.len = 0;
		event_fields_merge(&pairing->fields, extras.fields, event_fields(end));
		extras.fields = buffer_str(&pairing->fields);
	}
	buffer_reset(out, MiB);
	buffer_append(out, begin, sizeof(*begin));
	args_merge(out, event_args(begin), event_args(end));
	buffer_room(out, EVENT_MAX_EXTRAS_BYTES + extras.fields.len);

	struct event *merged = (struct event *)out->data;

	merged->args_bytes = (uint32_t)(out->len - sizeof(*merged));
	event_seal(merged, &extras);
	return merged;
}

/* It may overwrite `held`, the begin. */
static void emit_slice(struct pairing *pairing, struct ordered_event *held, const struct event *end,
		       uint32_t end_order)
{
	struct event *begin = &held->event;
	struct event *slice = end->args_bytes || end->flags & EVENT_HAS_FIELDS
				      ? merge(pairing, begin, end)
				      : begin;
	uint32_t order = held->order;

	make_slice(slice, unlikely(pairing->shifts)
				  ? shifts_end_ns(pairing->shifts, begin, order, end, end_order)
				  : end->ts_ns);
	slice->count = (uint8_t)(slice->count + end->count);
	/* Of two slices with the same times the later is the parent, unless nothing came
	 * inside it. */
	if (slice->dur_ns)
		order = end_order - order > 1 ? end_order : end_order & ~ORDER_OF_ANY_PARENT;
	if (slice->flags & end->flags & EVENT_HAS_CPU) {
		struct event_extras extras = event_extras(slice);

		extras.cpu_dur_ns = event_extras(end).cpu_ts_ns - extras.cpu_ts_ns;
		event_seal(slice, &extras);
	}
	pairing->slices->put(pairing->slices, slice, order);
}

static void forget(struct pairing *pairing, size_t i)
{
	struct open_begin gone = pairing->open[i];

	pairing->doubtful_count -= gone.fallback != 0;
	if (i < --pairing->count)
		memmove(&pairing->open[i], &pairing->open[i + 1],
			(pairing->count - i) * sizeof(gone));
	if (gone.offset + ordered_event_bytes(&held_at(pairing, gone.offset)->event) ==
	    pairing->held.len)
		pairing->held.len = gone.offset;
}

static void close_by_fallbacks(struct pairing *pairing)
{
	for (size_t i = pairing->count; pairing->doubtful_count && i--;) {
		struct open_begin open = pairing->open[i];

		if (open.fallback) {
			const struct ordered_event *end = held_at(pairing, open.fallback - 1);

			emit_slice(pairing, held_at(pairing, open.offset), &end->event, end->order);
			forget(pairing, i);
		}
	}
}

static void drop_unmatched_end(struct pairing *pairing)
{
	if (pairing->unmatched_end)
		count_stray(pairing, held_at(pairing, pairing->unmatched_end - 1));
	pairing->unmatched_end = 0;
}

/* Copies the open begins to new memory. The oldest are closed as unfinished until half of each
 * limit is free. */
static COLD void make_room(struct pairing *pairing)
{
	struct buffer old;
	size_t first, bytes = 0;

	drop_unmatched_end(pairing);
	close_by_fallbacks(pairing);
	for (first = pairing->count; first && pairing->count - first < PAIRING_MAX_OPEN / 2;
	     first--)
		if ((bytes += ordered_event_bytes(
			     &held_at(pairing, pairing->open[first - 1].offset)->event)) >
		    PAIRING_MAX_BYTES / 2 + pairing->largest_bytes)
			break;
	for (size_t i = 0; i < first; i++) {
		const struct ordered_event *held = held_at(pairing, pairing->open[i].offset);
		const struct event *begin = &held->event;

		counts_of_source(pairing->source_counts, begin->source)
			->reasons[REASON_BEGIN_GIVEN_UP]++;
		pairing->slices->put(
			pairing->slices,
			slice_of_begin(&pairing->slice, begin, begin->ts_ns, EVENT_UNFINISHED),
			held->order);
	}

	old = pairing->held;
	pairing->held = (struct buffer){ 0 };
	pairing->count -= first;
	for (size_t i = 0; i < pairing->count; i++) {
		const struct ordered_event *held =
			(const struct ordered_event *)(old.data + pairing->open[first + i].offset);

		pairing->open[i] = pairing->open[first + i];
		pairing->open[i].offset = hold(pairing, &held->event, held->order);
	}
	buffer_free(&old);
}

/* The end of an empty slice may be written before its begin. If `*held` refers to such an end, this
 * clears `*held` and returns its value. Otherwise it returns 0. */
static size_t take_early_end(struct pairing *pairing, size_t *held, const struct event *begin)
{
	size_t taken = *held;
	const struct event *end = taken ? &held_at(pairing, taken - 1)->event : NULL;

	if (!end || end->ts_ns != begin->ts_ns || end->name != begin->name || !end->name)
		return 0;
	*held = 0;
	return taken;
}

static void put_begin(struct pairing *pairing, const struct event *begin, uint32_t order,
		      uint32_t process)
{
	struct open_begin open = { .name = begin->name, .process = process };

	if (unlikely(pairing->unmatched_end)) {
		open.fallback = take_early_end(pairing, &pairing->unmatched_end, begin);
		pairing->doubtful_count += open.fallback != 0;
	}
	for (size_t i = pairing->count, left = pairing->doubtful_count; left && !open.fallback;
	     i--) {
		left -= pairing->open[i - 1].fallback != 0;
		open.fallback = take_early_end(pairing, &pairing->open[i - 1].fallback, begin);
	}
	open.offset = hold(pairing, begin, order);
	ARRAY_RESERVE(pairing->open, pairing->capacity, pairing->count + 1);
	pairing->open[pairing->count++] = open;
}

/* The latest begin in `process` that could still take an end of any name. */
static size_t find_latest(const struct pairing *pairing, uint32_t process)
{
	size_t i = pairing->count;

	while (i-- && (pairing->open[i].fallback || pairing->open[i].process != process))
		;
	return i;
}

/* Processes often use the same ids, so a begin of the end's own process is preferred. */
static size_t find_begin(const struct pairing *pairing, const struct event *end, uint32_t process)
{
	size_t elsewhere = NOT_FOUND;

	for (size_t i = pairing->count; i--;) {
		const struct open_begin *open = &pairing->open[i];

		if (end->name ? open->name != end->name : open->fallback != 0)
			continue;
		if (open->process == process)
			return i;
		if (elsewhere == NOT_FOUND)
			elsewhere = i;
	}
	return elsewhere;
}

static void put_end(struct pairing *pairing, const struct event *end, uint32_t order,
		    uint32_t process)
{
	size_t i = find_begin(pairing, end, process);

	if (likely(i != NOT_FOUND)) {
		if (pairing->open[i].fallback)
			count_stray(pairing, held_at(pairing, pairing->open[i].fallback - 1));
		emit_slice(pairing, held_at(pairing, pairing->open[i].offset), end, order);
		forget(pairing, i);
	} else if (!event_is_async(end) && (i = find_latest(pairing, process)) != NOT_FOUND) {
		pairing->open[i].fallback = 1 + hold(pairing, end, order);
		pairing->doubtful_count++;
	} else {
		drop_unmatched_end(pairing);
		pairing->unmatched_end = 1 + hold(pairing, end, order);
	}
}

void pairing_put(struct pairing *pairing, const struct event *endpoint, uint32_t order)
{
	uint32_t process = catalog_process_of(pairing->catalog, endpoint->thread);

	if (unlikely(pairing->count == PAIRING_MAX_OPEN ||
		     pairing->held.len > PAIRING_MAX_BYTES + pairing->largest_bytes))
		make_room(pairing);
	if (unlikely(pairing->doubtful_count > MAX_DOUBTFUL))
		close_by_fallbacks(pairing);
	if (endpoint->kind == EVENT_BEGIN)
		put_begin(pairing, endpoint, order, process);
	else
		put_end(pairing, endpoint, order, process);
}

void pairing_end_stack(struct pairing *pairing)
{
	drop_unmatched_end(pairing);
	close_by_fallbacks(pairing);
	while (pairing->count) {
		const struct ordered_event *begin =
			held_at(pairing, pairing->open[--pairing->count].offset);

		pairing->left_open->put(pairing->left_open, &begin->event, begin->order);
	}
	pairing->held.len = 0;
}

void pairing_free(struct pairing *pairing)
{
	free(pairing->open);
	buffer_free(&pairing->held);
	buffer_free(&pairing->slice);
	buffer_free(&pairing->fields);
}
