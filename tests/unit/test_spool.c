#include <errno.h>

#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"
#include "tests/unit/support/dump.h"
#include "tests/unit/support/feed.h"
#include "tests/unit/support/random_trace.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

#define BLOCK_COUNT 4
#define SAMPLE                                                                            \
	"{\"stackFrames\":{\"1\":{\"name\":\"f\",\"category\":\"a.js\"},\"2\":{\"name\":" \
	"\"g\",\"parent\":1}},\"samples\":[{\"ts\":1,\"sf\":2,\"pid\":\"named\"}]}\n"

/* A file of blocks and its dump. The arrays give the length of each after so many blocks. */
struct spool {
	struct buffer bytes, dump;
	size_t bytes_after[BLOCK_COUNT + 1], dump_after[BLOCK_COUNT + 1];
};

static void dump_events(struct buffer *out, const struct catalog *catalog, struct block block)
{
	buffer_format(out, "arrived %" PRId64 "\n", block.arrival_ns);
	EACH_EVENT(event, block.events) {
		dump_event(out, catalog, event);
	}
}

/* The second block has only metadata, and the third adds to every table. */
static struct spool random_spool(unsigned events_per_block)
{
	struct spool spool = { 0 };
	struct block_chain chain = { 0 };
	struct feed *feed = feed_new();

	for (size_t i = 1; i <= BLOCK_COUNT; i++) {
		struct buffer json = { 0 }, metadata = { 0 };
		char *value = must_format("%" PRIu64, random_bits());

		random_lines(&json, i == 2 ? 0 : events_per_block);
		buffer_append_str(&json, i == 3 ? STR(SAMPLE) : STR(""));
		feed->event_buffer.events.len = 0;
		feed_bytes(feed, buffer_str(&json));
		metadata_append(&metadata, STR("offset"), str_of(value));
		metadata_append(&metadata, STR("empty"), STR(""));
		buffer_format(&spool.dump, "offset=%s\nempty=\n", value);

		struct block block = { .arrival_ns = random_signed(),
				       .metadata = buffer_str(&metadata),
				       .events = buffer_str(&feed->event_buffer.events) };

		block_make_head(&spool.bytes, &chain, &feed->catalog, block);
		buffer_append_str(&spool.bytes, block.events);
		dump_events(&spool.dump, &feed->catalog, block);
		spool.bytes_after[i] = spool.bytes.len;
		spool.dump_after[i] = spool.dump.len;
		buffer_free(&json);
		buffer_free(&metadata);
		free(value);
	}
	feed_free(feed);
	return spool;
}

static void spool_free(struct spool *spool)
{
	buffer_free(&spool->bytes);
	buffer_free(&spool->dump);
}

/* Checks that `bytes` gives the spool's blocks that end by `intact_bytes`, and no more. */
static struct block_file read_back(const struct spool *spool, struct str bytes, size_t intact_bytes)
{
	struct buffer dump = { 0 };
	struct catalog catalog;
	struct block_file file;
	size_t whole = BLOCK_COUNT;

	scratch_write(scratch_path("blocks"), bytes);
	catalog_init(&catalog);
	block_file_open(&file, scratch_path("blocks"), &catalog);
	for (struct block block; block_file_next(&file, &block);) {
		for (struct str key, value; metadata_take(&block.metadata, &key, &value);)
			buffer_format(&dump, "%.*s=%.*s\n", STR_ARG(key), STR_ARG(value));
		dump_events(&dump, &catalog, block);
	}
	block_file_close(&file);
	while (spool->bytes_after[whole] > intact_bytes)
		whole--;
	assert_text(buffer_str(&dump),
		    ((struct str){ spool->dump.data, spool->dump_after[whole] }));
	assert_int_equal(file.offset, spool->bytes_after[whole]);
	catalog_free(&catalog);
	buffer_free(&dump);
	return file;
}

static void blocks_give_back_their_events_marks_and_catalog(void **state)
{
	EACH_SEED(20)
	{
		struct spool spool = random_spool(1 + random_magnitude(7));
		struct block_file file = read_back(&spool, buffer_str(&spool.bytes), SIZE_MAX);

		assert_false(file.error || file.damaged);
		spool_free(&spool);
	}
}

static void a_file_cut_anywhere_gives_its_whole_blocks_and_tells_of_a_cut_one(void **state)
{
	EACH_SEED(1)
	{
		struct spool spool = random_spool(2);

		for (size_t len = 0; len < spool.bytes.len; len++) {
			struct block_file file =
				read_back(&spool, (struct str){ spool.bytes.data, len }, len);

			assert_int_equal(file.error, 0);
			assert_int_equal(file.damaged,
					 len >= file.offset + sizeof(struct block_header));
		}
		spool_free(&spool);
	}
}

static void a_garbled_byte_anywhere_stops_reading_and_is_noticed(void **state)
{
	EACH_SEED(1)
	{
		struct spool spool = random_spool(2);
		unsigned unnoticed = 0;

		for (size_t i = 0; i < spool.bytes.len; i++) {
			uint8_t *byte = (uint8_t *)spool.bytes.data + i, bit = 1 << random_below(8);

			*byte ^= bit;

			struct block_file file = read_back(&spool, buffer_str(&spool.bytes), i);

			if (!file.damaged && !file.error && unnoticed++ < 5)
				print_error("byte %zu of a block\n", i - (size_t)file.offset);
			*byte ^= bit;
		}
		assert_int_equal(unnoticed, 0);
		spool_free(&spool);
	}
}

static void a_block_whose_predecessor_is_missing_is_damaged(void **state)
{
	EACH_SEED(1)
	{
		struct spool spool = random_spool(2);
		struct str rest = str_after(buffer_str(&spool.bytes), spool.bytes_after[2]);

		assert_true(read_back(&spool, rest, 0).damaged);
		spool_free(&spool);
	}
}

static void a_file_of_a_later_version_is_an_error_and_not_damage(void **state)
{
	struct block_header header = { .magic = BLOCK_MAGIC, .version = SPOOL_VERSION + 1 };
	struct block_file file;
	struct block block;

	scratch_write(scratch_path("later"), (struct str){ (const char *)&header, sizeof(header) });
	block_file_open(&file, scratch_path("later"), NULL);
	assert_false(block_file_next(&file, &block) || file.damaged);
	assert_int_equal(block_file_close(&file), -EPROTONOSUPPORT);
}

static void a_block_whose_version_is_garbled_to_a_lower_one_is_damaged(void **state)
{
	EACH_SEED(1)
	{
		struct spool spool = random_spool(2);

		for (uint32_t version = 0; version < SPOOL_VERSION; version++) {
			((struct block_header *)spool.bytes.data)->version = version;

			struct block_file file = read_back(&spool, buffer_str(&spool.bytes), 0);

			assert_true(file.damaged && !file.error);
		}
		spool_free(&spool);
	}
}

static void cursors_come_back_as_last_saved(void **state)
{
	EACH_SEED(5)
	{
		struct map saved = { 0 }, loaded = { 0 };
		uint64_t keys[40], count = random_below(COUNT_OF(keys));

		for (size_t i = 0; i < count; i++) {
			keys[i] = random_bits();
			map_set(&saved, keys[i], 1 + random_magnitude(63));
		}
		assert_int_equal(store_save_cursors(scratch_dir(), &saved), 0);
		store_load_cursors(scratch_dir(), &loaded);
		assert_int_equal(loaded.count, count);
		for (size_t i = 0; i < count; i++)
			assert_int_equal(map_get(&loaded, keys[i]), map_get(&saved, keys[i]));
		map_free(&saved);
		map_free(&loaded);
	}
}

static void garbled_cursors_give_none(void **state)
{
	struct buffer content = { 0 };
	struct map cursors = { 0 };

	map_set(&cursors, store_consumer_key("output"), 42);
	assert_int_equal(store_save_cursors(scratch_dir(), &cursors), 0);
	assert_int_equal(file_load(scratch_path("cursors"), MiB, &content), 0);
	map_free(&cursors);
	for (size_t i = 0; i < content.len; i++) {
		content.data[i] ^= 1;
		scratch_write(scratch_path("cursors"), buffer_str(&content));
		store_load_cursors(scratch_dir(), &cursors);
		assert_int_equal(cursors.count, 0);
		content.data[i] ^= 1;
	}
	buffer_free(&content);
}

static void removing_old_segments_keeps_the_checkpoint_that_the_next_starts_from(void **state)
{
	static const char *const names[] = { "000001.segment",  "000002.carry",   "000003.carry",
					     "000003.segment",  "000004.segment", "000005.carry",
					     "1000000.segment", "999999.segment" };
	const uint64_t kept[] = { 4, 999999, 1000000 };
	struct store_listing listing;

	for (size_t i = 0; i < COUNT_OF(names); i++)
		scratch_write(scratch_path(names[i]), STR("12345"));
	store_remove_before(scratch_dir(), 4);
	assert_int_equal(store_list(scratch_dir(), STORE_SEGMENT, &listing), 0);
	assert_int_equal(listing.count, COUNT_OF(kept));
	assert_memory_equal(listing.numbers, kept, sizeof(kept));
	assert_int_equal(store_checkpoint_for(scratch_dir(), 2), 0);
	assert_int_equal(store_checkpoint_for(scratch_dir(), 4), 3);
	free(listing.numbers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(blocks_give_back_their_events_marks_and_catalog),
		TEST(a_file_cut_anywhere_gives_its_whole_blocks_and_tells_of_a_cut_one),
		TEST(a_garbled_byte_anywhere_stops_reading_and_is_noticed),
		TEST(a_block_whose_predecessor_is_missing_is_damaged),
		TEST(a_file_of_a_later_version_is_an_error_and_not_damage),
		TEST(a_block_whose_version_is_garbled_to_a_lower_one_is_damaged),
		TEST(cursors_come_back_as_last_saved),
		TEST(garbled_cursors_give_none),
		TEST(removing_old_segments_keeps_the_checkpoint_that_the_next_starts_from),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
