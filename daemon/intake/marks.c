#include "daemon/intake/marks.h"

#include "lib/base/alloc.h"
#include "lib/spool/block.h"

void marks_set(struct marks *marks, uint64_t key, struct str value)
{
	size_t index = map_get(&marks->index_of_key, key);

	if (str_equal(value, marks_get(marks, key)))
		return;
	if (!index) {
		index = ++marks->count;
		ARRAY_RESERVE(marks->items, marks->capacity, index);
		marks->items[index - 1] = (struct mark){ .key = key };
		map_set(&marks->index_of_key, key, index);
	}

	struct mark *mark = &marks->items[index - 1];

	mark->value.len = 0;
	buffer_append_str(&mark->value, value);
	marks->changed_count += !mark->changed;
	mark->changed = true;
}

struct str marks_get(const struct marks *marks, uint64_t key)
{
	size_t index = map_get(&marks->index_of_key, key);

	return index ? buffer_str(&marks->items[index - 1].value) : STR("");
}

void marks_read(struct marks *marks, struct str encoded)
{
	for (struct str key, value;
	     mark_take(&encoded, &key, &value) && key.len == sizeof(uint64_t);)
		marks_set(marks, load_u64(key.data), value);
}

static void forget(struct marks *marks, size_t i)
{
	map_remove(&marks->index_of_key, marks->items[i].key);
	buffer_free(&marks->items[i].value);
	marks->items[i] = marks->items[--marks->count];
	if (i < marks->count)
		map_set(&marks->index_of_key, marks->items[i].key, i + 1);
}

void marks_write(struct marks *marks, struct buffer *encoded, bool all)
{
	for (size_t i = marks->count; i-- && (all || marks->changed_count);) {
		struct mark *mark = &marks->items[i];

		if (all || mark->changed)
			mark_append(encoded, STR_OF_VALUE(mark->key), buffer_str(&mark->value));
		marks->changed_count -= mark->changed;
		mark->changed = false;
		if (!mark->value.len)
			forget(marks, i);
	}
}

void marks_free(struct marks *marks)
{
	while (marks->count)
		forget(marks, marks->count - 1);
	free(marks->items);
	map_free(&marks->index_of_key);
}
