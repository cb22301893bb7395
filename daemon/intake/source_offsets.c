#include "daemon/intake/source_offsets.h"

#include "lib/base/alloc.h"
#include "lib/spool/block.h"

void source_offsets_set(struct source_offsets *source_offsets, uint64_t key, struct str value)
{
	size_t index = map_get(&source_offsets->index_of_key, key);

	if (str_equal(value, source_offsets_get(source_offsets, key)))
		return;
	if (!index) {
		index = ++source_offsets->count;
		ARRAY_RESERVE(source_offsets->items, source_offsets->capacity, index);
		source_offsets->items[index - 1] = (struct source_offset){ .key = key };
		map_set(&source_offsets->index_of_key, key, index);
	}

	struct source_offset *entry = &source_offsets->items[index - 1];

	entry->value.len = 0;
	buffer_append_str(&entry->value, value);
	source_offsets->changed_count += !entry->changed;
	entry->changed = true;
}

struct str source_offsets_get(const struct source_offsets *source_offsets, uint64_t key)
{
	size_t index = map_get(&source_offsets->index_of_key, key);

	return index ? buffer_str(&source_offsets->items[index - 1].value) : STR("");
}

void source_offsets_read(struct source_offsets *source_offsets, struct str encoded)
{
	for (struct str key, value;
	     metadata_take(&encoded, &key, &value) && key.len == sizeof(uint64_t);)
		source_offsets_set(source_offsets, load_u64(key.data), value);
}

static void forget(struct source_offsets *source_offsets, size_t i)
{
	map_remove(&source_offsets->index_of_key, source_offsets->items[i].key);
	buffer_free(&source_offsets->items[i].value);
	source_offsets->items[i] = source_offsets->items[--source_offsets->count];
	if (i < source_offsets->count)
		map_set(&source_offsets->index_of_key, source_offsets->items[i].key, i + 1);
}

void source_offsets_write(struct source_offsets *source_offsets, struct buffer *encoded, bool all)
{
	for (size_t i = source_offsets->count; i-- && (all || source_offsets->changed_count);) {
		struct source_offset *entry = &source_offsets->items[i];

		if (all || entry->changed)
			metadata_append(encoded, STR_OF_VALUE(entry->key),
					buffer_str(&entry->value));
		source_offsets->changed_count -= entry->changed;
		entry->changed = false;
		if (!entry->value.len)
			forget(source_offsets, i);
	}
}

void source_offsets_free(struct source_offsets *source_offsets)
{
	while (source_offsets->count)
		forget(source_offsets, source_offsets->count - 1);
	free(source_offsets->items);
	map_free(&source_offsets->index_of_key);
}
