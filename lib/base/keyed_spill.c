#include "lib/base/keyed_spill.h"

#include "lib/base/alloc.h"

static void start_extent(struct keyed_spill *keyed_spill, uint64_t key)
{
	size_t last = map_get(&keyed_spill->last_extent, key);

	ARRAY_RESERVE(keyed_spill->extents, keyed_spill->extent_capacity,
		      keyed_spill->extent_count + 1);
	keyed_spill->extents[keyed_spill->extent_count++] =
		(struct keyed_spill_extent){ .key = key,
					     .offset = spill_offset(&keyed_spill->spill) };
	if (last)
		keyed_spill->extents[last - 1].next = keyed_spill->extent_count;
	else
		map_set(&keyed_spill->first_extent, key, keyed_spill->extent_count);
	map_set(&keyed_spill->last_extent, key, keyed_spill->extent_count);
}

void keyed_spill_put(struct keyed_spill *keyed_spill, uint64_t key, struct str item)
{
	if (keyed_spill->spill.error)
		return;
	if (!keyed_spill->spill.recent.len ||
	    keyed_spill->extents[keyed_spill->extent_count - 1].key != key)
		start_extent(keyed_spill, key);
	keyed_spill->extents[keyed_spill->extent_count - 1].len += item.len;
	buffer_append_str(&keyed_spill->spill.recent, item);
	spill_flush_if_full(&keyed_spill->spill);
}

void keyed_spill_replay(struct keyed_spill *keyed_spill, uint64_t key, spill_reader *reader,
			void *context)
{
	struct buffer items = { 0 };

	for (size_t next = map_get(&keyed_spill->first_extent, key); next && !keyed_spill->error;
	     next = keyed_spill->extents[next - 1].next) {
		const struct keyed_spill_extent *extent = &keyed_spill->extents[next - 1];

		items.len = 0;
		if (!(keyed_spill->error =
			      spill_copy(&keyed_spill->spill, extent->offset, extent->len, &items)))
			reader(context, &items);
	}
	buffer_free(&items);
}

int keyed_spill_free(struct keyed_spill *keyed_spill)
{
	int err = spill_replay(&keyed_spill->spill, NULL, NULL);

	free(keyed_spill->extents);
	map_free(&keyed_spill->first_extent);
	map_free(&keyed_spill->last_extent);
	return keyed_spill->error ? keyed_spill->error : err;
}
