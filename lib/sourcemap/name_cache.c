#include "lib/sourcemap/name_cache.h"

#include "lib/base/alloc.h"

/* A record's share of `offsets`, which has unused slots. */
#define BYTES_PER_OFFSET 32

/* Its text follows. */
struct __attribute__((packed, may_alias)) record {
	uint64_t key, link;
	uint32_t number;
	uint32_t used_at; /* 0 once a later record has its key */
	uint16_t text_bytes;
};

static size_t size_of(const struct record *record)
{
	return sizeof(*record) + record->text_bytes;
}

static struct record *find(const struct name_cache *cache, uint64_t key)
{
	uint64_t offset = map_get(&cache->offsets, key);

	return offset ? (struct record *)(cache->records.data + offset - 1) : NULL;
}

/* Keeps the whole records that were used after `oldest`. */
static void keep_after(struct name_cache *cache, uint32_t oldest)
{
	struct str rest = buffer_str(&cache->records);
	size_t len = 0;

	map_clear(&cache->offsets);
	while (rest.len >= sizeof(struct record)) {
		struct record record = *(const struct record *)rest.data;

		if (size_of(&record) > rest.len)
			break;
		if (record.used_at > oldest) {
			memmove(cache->records.data + len, rest.data, size_of(&record));
			map_set(&cache->offsets, record.key, len + 1);
			cache->clock = MAX(cache->clock, record.used_at);
			len += size_of(&record);
		}
		rest = str_after(rest, size_of(&record));
	}
	cache->records.len = len;
}

static int by_time(const void *a, const void *b)
{
	return ASCENDING(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void drop_oldest_quarter(struct name_cache *cache)
{
	uint32_t *times = must_alloc(cache->offsets.count * sizeof(*times));
	size_t count = 0;

	for (size_t i = 0; i < cache->offsets.capacity; i++)
		if (cache->offsets.slots[i].value)
			times[count++] = find(cache, cache->offsets.slots[i].key)->used_at;
	qsort(times, count, sizeof(*times), by_time);
	keep_after(cache, times[count / 4]);
	free(times);
}

static void make_room(struct name_cache *cache)
{
	while (cache->offsets.count &&
	       cache->records.len + cache->offsets.count * BYTES_PER_OFFSET > cache->max_bytes)
		drop_oldest_quarter(cache);
}

static uint32_t tick(struct name_cache *cache)
{
	if (cache->clock == UINT32_MAX) {
		for (size_t i = 0; i < cache->offsets.capacity; i++)
			if (cache->offsets.slots[i].value)
				find(cache, cache->offsets.slots[i].key)->used_at = 1;
		cache->clock = 1;
	}
	return ++cache->clock;
}

bool name_cache_get(struct name_cache *cache, uint64_t key, struct cached *value)
{
	struct record *record = find(cache, key);

	if (!record)
		return false;
	record->used_at = tick(cache);
	*value = (struct cached){ record->link,
				  record->number,
				  { (const char *)(record + 1), record->text_bytes } };
	return true;
}

void name_cache_set(struct name_cache *cache, uint64_t key, struct cached value)
{
	make_room(cache);

	struct record *old = find(cache, key);
	struct record record = { key, value.link, value.number, tick(cache),
				 (uint16_t)MIN(value.text.len, UINT16_MAX) };

	if (old)
		old->used_at = 0;
	map_set(&cache->offsets, key, cache->records.len + 1);
	buffer_append(&cache->records, &record, sizeof(record));
	buffer_append(&cache->records, value.text.data, record.text_bytes);
	cache->has_changed = true;
}

void name_cache_restore(struct name_cache *cache, struct str records)
{
	cache->records.len = 0;
	buffer_append_str(&cache->records, records);
	keep_after(cache, 0);
	make_room(cache);
}

void name_cache_free(struct name_cache *cache)
{
	buffer_free(&cache->records);
	map_free(&cache->offsets);
}
