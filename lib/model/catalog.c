#include "lib/model/catalog.h"

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"

/* What later stages keep for each entry, beyond the catalog itself. */
#define BYTES_PER_TEXT 16
#define BYTES_PER_TRACK 160
/* More than a chunk of small events can bring; the segment closes after that chunk. */
#define MAX_NEW_TEXTS 49152
/* The largest offset that fits in a recent_text. */
#define MAX_CACHED_START ((1u << 22) - 1)
#define REPEAT_SLOTS 4096
/* A string is shared after this many earlier occurrences. It is also the mask of the count. */
#define REPEATS_TO_SHARE 3u

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){ 0 };
	catalog->tables[TABLE_PROCESSES].key_bytes = sizeof(struct identity);
	catalog->tables[TABLE_THREADS].key_bytes = sizeof(struct identity);
	catalog->tables[TABLE_FRAMES].key_bytes = sizeof(struct frame);
	catalog_reset(catalog);
}

void catalog_reset(struct catalog *catalog)
{
	static const char zeros[sizeof(struct identity)];

	catalog_free(catalog);
	for (int i = 0; i < TABLE_COUNT; i++)
		interner_add(&catalog->tables[i],
			     (struct str){ zeros, catalog->tables[i].key_bytes });
	memset(catalog->recent_texts, 0, sizeof(catalog->recent_texts));
	memset(catalog->next_keys, 0, sizeof(catalog->next_keys));
	catalog->generation++;
}

void catalog_free(struct catalog *catalog)
{
	for (int i = 0; i < TABLE_COUNT; i++)
		interner_free(&catalog->tables[i]);
	free(catalog->plain_keys);
	free(catalog->repeat_counts);
	catalog->repeat_counts = NULL;
	catalog->shared_bytes = 0;
	catalog->plain_keys = NULL;
	catalog->plain_key_capacity = 0;
}

size_t catalog_memory_bytes(const struct catalog *catalog)
{
	size_t tracks =
		catalog_count(catalog, TABLE_PROCESSES) + catalog_count(catalog, TABLE_THREADS);
	size_t bytes = tracks * BYTES_PER_TRACK +
		       (size_t)catalog_count(catalog, TABLE_TEXTS) * BYTES_PER_TEXT;

	for (int i = 0; i < TABLE_COUNT; i++)
		bytes += interner_memory_bytes(&catalog->tables[i]);
	return bytes;
}

static uint32_t add_within_limits(struct catalog *catalog, struct str text)
{
	struct buffer shortened = { 0 };

	if (catalog_count(catalog, TABLE_TEXTS) - catalog->texts_before > MAX_NEW_TEXTS) {
		buffer_append_str(&shortened, STR("(too many names)"));
	} else if (text.len > catalog->max_text_bytes) {
		buffer_append_str(&shortened, utf8_prefix(text, catalog->max_text_bytes));
		buffer_append_str(&shortened, STR("..."));
	}

	uint32_t id = catalog_add_own_text(catalog, shortened.len ? buffer_str(&shortened) : text);

	catalog->shortened_count += shortened.len > 0;
	buffer_free(&shortened);
	return id;
}

uint32_t catalog_add_text(struct catalog *catalog, struct str text)
{
	struct interner *texts = &catalog->tables[TABLE_TEXTS];
	uint32_t id = interner_probe(texts, text, false);

	if (likely(id != INTERNER_MISSING))
		return id;
	text = catalog_redact_text(catalog, text);
	return catalog->max_text_bytes ? add_within_limits(catalog, text)
				       : intern_text(texts, text);
}

/* Slots come in pairs, and a text that is pushed out of its own moves to the other. Otherwise two
 * frequent texts with one slot would always miss, which took 5% of the instructions for CMake. */
static struct recent_text *other_slot(struct catalog *catalog, const struct recent_text *cached)
{
	return &catalog->recent_texts[(cached - catalog->recent_texts) ^ 1];
}

/* Moves the text back to its own slot if it is in the other one. */
static bool take_from_other_slot(struct catalog *catalog, struct recent_text *cached,
				 struct str text)
{
	struct recent_text *other = other_slot(catalog, cached), found = *other;

	if (!catalog_cache_matches(catalog, &found, text))
		return false;
	*other = *cached;
	*cached = found;
	return true;
}

static uint32_t cache_text(struct catalog *catalog, uint32_t id, struct recent_text *cached)
{
	size_t start = catalog->tables[TABLE_TEXTS].key_starts[id],
	       len = catalog_text(catalog, id).len;

	if (!id || start > MAX_CACHED_START || len > CATALOG_MAX_CACHED_BYTES)
		return id;
	if (cached->id)
		*other_slot(catalog, cached) = *cached;
	*cached = (struct recent_text){ id, start & MAX_CACHED_START,
					len & CATALOG_MAX_CACHED_BYTES };
	return id;
}

uint32_t catalog_add_and_cache_text(struct catalog *catalog, struct str text,
				    struct recent_text *cached)
{
	return take_from_other_slot(catalog, cached, text)
		       ? cached->id
		       : cache_text(catalog, catalog_add_text(catalog, text), cached);
}

uint32_t catalog_share_string(struct catalog *catalog, struct str text)
{
	struct interner *texts = &catalog->tables[TABLE_TEXTS];
	uint32_t id = interner_find_text(texts, text);

	if (id != INTERNER_MISSING)
		return id;
	if (catalog->shared_bytes >= CATALOG_MAX_SHARED_BYTES)
		return 0;
	catalog->shared_bytes += text.len + 2 * (size_t)BYTES_PER_TEXT;
	return interner_add(texts, text);
}

/* Counts a string before sharing it, so that request ids and the like do not use up the room. */
uint32_t catalog_count_string(struct catalog *catalog, struct str *text, struct recent_text *cached)
{
	struct str raw = *text;

	if (take_from_other_slot(catalog, cached, raw))
		return cached->id;
	*text = catalog_redact_text(catalog, raw);
	if (text->data != raw.data || raw.len > CATALOG_MAX_CACHED_BYTES)
		return 0;
	if (unlikely(!catalog->repeat_counts))
		catalog->repeat_counts = must_alloc(REPEAT_SLOTS * sizeof(*catalog->repeat_counts));

	uint64_t hash = hash_str(raw, 0);
	uint32_t *slot = &catalog->repeat_counts[hash % REPEAT_SLOTS],
		 tag = (uint32_t)(hash >> 32) & ~REPEATS_TO_SHARE;

	if ((*slot & ~REPEATS_TO_SHARE) != tag)
		*slot = tag;
	if ((*slot & REPEATS_TO_SHARE) == REPEATS_TO_SHARE)
		return cache_text(catalog, catalog_share_string(catalog, raw), cached);
	++*slot;
	return 0;
}

uint32_t catalog_add_own_text(struct catalog *catalog, struct str text)
{
	return intern_text(&catalog->tables[TABLE_TEXTS], text);
}

arg_path catalog_ask_redactor(struct catalog *catalog, arg_path path, uint32_t key)
{
	ARRAY_RESERVE(catalog->plain_keys, catalog->plain_key_capacity, key + 1ul);
	if (catalog->plain_keys[key] == PLAIN_KEY_UNSURE)
		return ARG_PATH_OTHER | ARG_PATH_UNSURE;

	bool plain;

	path = catalog->redactor->descend(catalog->redactor, path, catalog_text(catalog, key),
					  &plain);
	if (plain)
		catalog->plain_keys[key] = path ? PLAIN_KEY_UNSURE : PLAIN_KEY_SURE;
	return path;
}

uint64_t catalog_identity_key(const struct catalog *catalog, struct identity id, uint64_t seed)
{
	return hash_str(catalog_text(catalog, id.text), hash_pair((uint64_t)id.number, seed));
}

uint64_t catalog_process_key(const struct catalog *catalog, uint32_t process)
{
	struct identity id = catalog_process(catalog, process);

	return catalog_identity_key(catalog, id, hash_str(catalog_text(catalog, id.owner), 0));
}

uint32_t catalog_add_process(struct catalog *catalog, struct identity process)
{
	return intern_struct(&catalog->tables[TABLE_PROCESSES], &process, sizeof(process));
}

uint32_t catalog_add_thread(struct catalog *catalog, struct identity thread)
{
	return intern_struct(&catalog->tables[TABLE_THREADS], &thread, sizeof(thread));
}

uint32_t catalog_add_frame(struct catalog *catalog, struct frame frame)
{
	return intern_struct(&catalog->tables[TABLE_FRAMES], &frame, sizeof(frame));
}
