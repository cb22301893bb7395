#include "lib/rules/windows.h"

#include "lib/base/alloc.h"
#include "lib/base/bytes.h"

struct saved_head {
	uint32_t count, kind;
};

static void set(struct windows *windows, size_t i, struct window window)
{
	ARRAY_RESERVE(windows->items, windows->capacity, i + 1);
	windows->items[i] = window;
	free(windows->index);
	windows->index = NULL;
}

void windows_add(struct windows *windows, struct window window)
{
	set(windows, windows->count++, window);
}

void windows_add_if_young(struct windows *windows, struct window window, int64_t age_ns,
			  size_t max_count)
{
	bool is_full = windows->count == max_count;

	if (is_full && -age_ns < windows->by_age.items[0].key)
		return;

	uint32_t i = is_full ? heap_pop(&windows->by_age) : (uint32_t)windows->count++;

	set(windows, i, window);
	heap_push(&windows->by_age, -age_ns, i);
}

int64_t windows_greatest_age(const struct windows *windows)
{
	return -windows->by_age.items[0].key;
}

static int by_key_and_start(const void *left, const void *right)
{
	const struct window *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return ASCENDING(a->start_ns, b->start_ns);
}

static void make_index(struct windows *windows)
{
	struct window *index = memcpy(must_alloc(windows->count * sizeof(*index)), windows->items,
				      windows->count * sizeof(*index));

	qsort(index, windows->count, sizeof(*index), by_key_and_start);
	for (size_t i = 1; i < windows->count; i++)
		if (index[i].key == index[i - 1].key)
			index[i].end_ns = MAX(index[i].end_ns, index[i - 1].end_ns);
	windows->index = index;
}

bool windows_contain(struct windows *windows, struct window inner)
{
	size_t low = 0, high = windows->count;

	if (windows->count && !windows->index)
		make_index(windows);
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (by_key_and_start(&windows->index[middle], &inner) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && windows->index[low - 1].key == inner.key &&
	       windows->index[low - 1].end_ns >= inner.end_ns;
}

bool windows_overlap(struct windows *windows, struct window other)
{
	/* One that starts by the other's end, and ends no earlier than its start. */
	return windows_contain(windows, (struct window){ other.key, other.end_ns, other.start_ns });
}

void windows_free(struct windows *windows)
{
	free(windows->items);
	free(windows->index);
	heap_free(&windows->by_age);
	*windows = (struct windows){ 0 };
}

/* A span's window is saved as its key alone. */
static size_t saved_bytes(enum windows_kind kind)
{
	return kind == WINDOWS_SPANS ? sizeof(uint64_t) : sizeof(struct window);
}

static void append_last(struct buffer *out, enum windows_kind kind, const struct windows *windows,
			size_t count)
{
	for (size_t i = windows->count - count; i < windows->count; i++)
		buffer_append(out, &windows->items[i], saved_bytes(kind));
}

void windows_save(struct buffer *out, enum windows_kind kind, const struct windows *older,
		  const struct windows *newer, size_t max_count)
{
	size_t newer_count = MIN(newer->count, max_count),
	       older_count = MIN(older->count, max_count - newer_count);
	struct saved_head head = { (uint32_t)(older_count + newer_count), kind };

	buffer_append(out, &head, sizeof(head));
	append_last(out, kind, older, older_count);
	append_last(out, kind, newer, newer_count);
}

void windows_load(struct windows *windows, enum windows_kind kind, struct str *saved)
{
	struct saved_head head;

	if (saved->len < sizeof(head))
		return;
	memcpy(&head, saved->data, sizeof(head));
	if (head.kind != kind)
		return;
	for (*saved = str_after(*saved, sizeof(head));
	     head.count && saved->len >= saved_bytes(kind); head.count--) {
		struct window window = { 0 };

		memcpy(&window, saved->data, saved_bytes(kind));
		windows_add(windows, window);
		*saved = str_after(*saved, saved_bytes(kind));
	}
}
