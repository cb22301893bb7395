/* A file of blocks, and the metadata in them. What lies behind a valid checksum is trusted, and no
 * fuzzer finds one, so the input is also made into sound blocks and then says how to damage them.
 */
#include <errno.h>

#include "daemon/intake/source_offsets.h"
#include "daemon/sources/tail/tail_offset.h"
#include "lib/spool/block_file.h"
#include "lib/spool/block_upgrade.h"
#include "tests/fuzz/support/fuzz.h"

#define MAX_BLOCKS 8

struct spool {
	struct buffer bytes;
	size_t count;
	size_t ends[MAX_BLOCKS];
	struct block blocks[MAX_BLOCKS];
};

static size_t take_u16(struct str *input)
{
	size_t low = take_byte(input);

	return low | (size_t)take_byte(input) << 8;
}

/* Up to the next `end`, which is taken too. */
static struct str take_until(struct str *input, char end)
{
	const char *found = memchr(input->data, end, input->len);
	struct str taken = found ? str_between(input->data, found) : *input;

	*input = str_after(*input, taken.len + !!found);
	return taken;
}

static void check_tail_offset(struct str value)
{
	struct tail_offset offset;
	struct str path;

	if (!tail_offset_decode(value, &offset, &path))
		return;

	struct buffer again = { 0 };

	tail_offset_encode(&offset, "", &again);
	buffer_append_str(&again, path);
	REQUIRE(str_equal(buffer_str(&again), value));
	/* Any offset must be safe to check. The path is the input's, and so is not opened. */
	tail_offset_matches(&offset, -1);
	buffer_free(&again);
}

/* A checkpoint must give back the same metadata. */
static void check_source_offsets(struct str encoded)
{
	struct source_offsets metadata = { 0 }, restored = { 0 };
	struct buffer checkpoint = { 0 };

	source_offsets_read(&metadata, encoded);
	source_offsets_write(&metadata, &checkpoint, true);
	source_offsets_read(&restored, buffer_str(&checkpoint));
	REQUIRE(restored.count == metadata.count);
	for (struct source_offset *offset = metadata.items;
	     offset && offset < metadata.items + metadata.count; offset++) {
		REQUIRE(str_equal(source_offsets_get(&restored, offset->key),
				  buffer_str(&offset->value)));
		check_tail_offset(buffer_str(&offset->value));
	}
	buffer_free(&checkpoint);
	source_offsets_free(&restored);
	source_offsets_free(&metadata);
}

/* Blocks are separated by "|", and their metadata, new text and events by ";". */
static void make_spool(struct spool *spool, struct str input)
{
	struct block_chain chain = { 0 };
	struct catalog catalog;

	catalog_init(&catalog);
	while (input.len && spool->count < MAX_BLOCKS) {
		struct block *block = &spool->blocks[spool->count];

		block->events = take_until(&input, '|');
		block->metadata = take_until(&block->events, ';');
		catalog_add_text(&catalog, take_until(&block->events, ';'));
		block_make_head(&spool->bytes, &chain, &catalog, *block);
		buffer_append_str(&spool->bytes, block->events);
		spool->ends[spool->count++] = spool->bytes.len;
	}
	catalog_free(&catalog);
}

/* Every block before `intact_bytes` must come back as it was, and none after. */
static void check_spool(const struct spool *spool, size_t intact_bytes, bool only_cut)
{
	struct catalog catalog;
	struct block_file file;
	struct block block;

	catalog_init(&catalog);
	block_file_open(&file, memory_file(buffer_str(&spool->bytes)).path, &catalog);
	for (size_t i = 0; i < spool->count && spool->ends[i] <= intact_bytes; i++) {
		REQUIRE(block_file_next(&file, &block) && file.offset == spool->ends[i]);
		REQUIRE(str_equal(block.metadata, spool->blocks[i].metadata));
		REQUIRE(str_equal(block.events, spool->blocks[i].events));
		check_source_offsets(block.metadata);
	}
	REQUIRE(!block_file_next(&file, &block));
	REQUIRE(!only_cut || !file.error);
	REQUIRE(!file.damaged || file.offset < spool->bytes.len);
	block_file_close(&file);
	catalog_free(&catalog);
}

static void read_as_it_is(struct str input)
{
	struct block_file file;
	struct block block;

	block_file_open(&file, memory_file(input).path, NULL);
	while (block_file_next(&file, &block))
		REQUIRE(file.offset <= input.len);

	int err = block_file_close(&file);

	REQUIRE(!err || err == -EPROTONOSUPPORT);
}

/* An old block in a batch comes from the network, and so may have any content. */
static void check_upgrade(struct str input)
{
	struct buffer metadata = { 0 }, converted = { 0 };

	metadata_append(&metadata, STR(BLOCK_ARRIVALS_KEY), take_until(&input, ';'));

	struct block block = { .version = SPOOL_OLDEST_VERSION,
			       .metadata = buffer_str(&metadata),
			       .events = input };

	if (block_upgrade(&block, &converted) == 0) {
		struct arrivals arrivals = block_arrivals(&block);
		struct str events;
		size_t bytes = 0;

		for (int64_t ns; arrivals_take(&arrivals, &events, &ns);)
			EACH_EVENT(event, events) {
				REQUIRE(event->size >= sizeof(*event));
				bytes += event->size;
			}
		REQUIRE(bytes == block.events.len);
	}
	buffer_free(&metadata);
	buffer_free(&converted);
}

void fuzz(struct str input)
{
	struct spool spool = { 0 };

	read_as_it_is(input);
	check_upgrade(input);

	size_t cut_bytes = take_u16(&input), flip_at = take_u16(&input);
	uint8_t flip = take_byte(&input);

	make_spool(&spool, input);
	spool.bytes.len -= cut_bytes <= spool.bytes.len ? cut_bytes : 0;

	bool flipped = flip && flip_at < spool.bytes.len;

	if (flipped)
		spool.bytes.data[flip_at] ^= (char)flip;
	check_spool(&spool, flipped ? flip_at : spool.bytes.len, !flipped);
	buffer_free(&spool.bytes);
}
