/* Entries are stored table by table: the first one's number, how many, and then the structs as
 * they are, or each text after its length. All these numbers are 32 bits. */
#include "lib/spool/block.h"

#include "lib/base/checksum.h"
#include <errno.h>

#define CHECKED_FROM offsetof(struct block_header, arrival_ns)

static void append_u32(struct buffer *out, size_t value)
{
	uint32_t narrow = (uint32_t)value;

	buffer_append(out, &narrow, sizeof(narrow));
}

static void append_counted(struct buffer *out, struct str bytes)
{
	append_u32(out, bytes.len);
	buffer_append_str(out, bytes);
}

static bool take_bytes(struct str *from, size_t len, struct str *bytes)
{
	if (len > from->len)
		return false;
	*bytes = (struct str){ from->data, len };
	*from = str_after(*from, len);
	return true;
}

static bool take_counted(struct str *from, struct str *bytes)
{
	return take_bytes(from, sizeof(uint32_t), bytes) &&
	       take_bytes(from, load_u32(bytes->data), bytes);
}

static void append_entries(struct buffer *out, const struct interner *table, uint32_t first)
{
	append_u32(out, first);
	append_u32(out, table->count - first);
	if (table->key_bytes)
		buffer_append(out, interner_struct(table, first),
			      (table->count - first) * table->key_bytes);
	else
		for (uint32_t id = first; id < table->count; id++)
			append_counted(out, interner_text(table, id));
}

static uint64_t checksum_of(uint32_t version, struct str head, struct str events)
{
	/* The checksum of version 2 does not cover the version. */
	uint64_t seed = version == 2 ? 0 : version;

	return hash_pair(hash_str(str_after(head, CHECKED_FROM), seed), checksum(events));
}

static uint32_t sizes_check(const struct block_header *header)
{
	return (uint32_t)hash_pair((uint64_t)header->entries_bytes << 32 | header->metadata_bytes,
				   header->events_bytes);
}

void block_make_head(struct buffer *head, struct block_chain *chain, const struct catalog *catalog,
		     struct block block)
{
	struct block_header header = { .magic = BLOCK_MAGIC,
				       .version = SPOOL_VERSION,
				       .arrival_ns = block.arrival_ns,
				       .metadata_bytes = (uint32_t)block.metadata.len,
				       .events_bytes = (uint32_t)block.events.len };
	size_t start = head->len;

	buffer_append(head, &header, sizeof(header));
	for (int i = 0; i < TABLE_COUNT && block.events.len; i++) {
		append_entries(head, &catalog->tables[i], MAX(chain->defined[i], 1));
		chain->defined[i] = catalog->tables[i].count;
	}
	header.entries_bytes = (uint32_t)(head->len - start - sizeof(header));
	header.sizes_check = sizes_check(&header);
	buffer_append_str(head, block.metadata);
	memcpy(head->data + start, &header, sizeof(header));
	put_u64(head->data + start + offsetof(struct block_header, checksum),
		checksum_of(SPOOL_VERSION, str_after(buffer_str(head), start), block.events));
}

int64_t block_size(const struct block_header *header)
{
	uint64_t size = sizeof(*header) + header->entries_bytes + header->metadata_bytes +
			header->events_bytes;

	if (memcmp(header->magic, BLOCK_MAGIC, sizeof(header->magic)) != 0 ||
	    header->version < SPOOL_OLDEST_VERSION)
		return -EBADMSG;
	if (header->version > SPOOL_VERSION)
		return -EPROTONOSUPPORT;
	return size > BLOCK_MAX_BYTES || header->sizes_check != sizes_check(header) ? -EBADMSG
										    : (int64_t)size;
}

int block_open(struct str bytes, struct block *block)
{
	struct block_header header;

	memcpy(&header, bytes.data, sizeof(header));
	block->version = header.version;
	block->arrival_ns = header.arrival_ns;
	block->entries = (struct str){ bytes.data + sizeof(header), header.entries_bytes };
	block->metadata = (struct str){ str_end(block->entries), header.metadata_bytes };
	block->events = (struct str){ str_end(block->metadata), header.events_bytes };
	return header.checksum == checksum_of(header.version,
					      str_between(bytes.data, block->events.data),
					      block->events)
		       ? 0
		       : -EBADMSG;
}

static bool define_entries(struct str *entries, struct interner *table)
{
	struct str numbers, key;

	if (!take_bytes(entries, 2 * sizeof(uint32_t), &numbers) ||
	    load_u32(numbers.data) != table->count)
		return false;
	for (uint32_t count = load_u32(numbers.data + sizeof(uint32_t)); count; count--) {
		if (table->key_bytes ? !take_bytes(entries, table->key_bytes, &key)
				     : !take_counted(entries, &key))
			return false;
		interner_add(table, key);
	}
	return true;
}

int block_define(const struct block *block, struct catalog *catalog)
{
	struct str entries = block->entries;

	for (int i = 0; i < TABLE_COUNT && block->events.len; i++)
		if (!define_entries(&entries, &catalog->tables[i]))
			return -EBADMSG;
	return 0;
}

void metadata_append(struct buffer *metadata, struct str key, struct str value)
{
	append_counted(metadata, key);
	append_counted(metadata, value);
}

bool metadata_take(struct str *metadata, struct str *key, struct str *value)
{
	return take_counted(metadata, key) && take_counted(metadata, value);
}

struct str metadata_find(struct str metadata, struct str wanted)
{
	for (struct str key, value; metadata_take(&metadata, &key, &value);)
		if (str_equal(key, wanted))
			return value;
	return STR("");
}

struct arrivals block_arrivals(const struct block *block)
{
	return (struct arrivals){ block->events,
				  metadata_find(block->metadata, STR(BLOCK_ARRIVALS_KEY)),
				  { 0, block->arrival_ns } };
}

bool arrivals_take(struct arrivals *arrivals, struct str *events, int64_t *arrival_ns)
{
	struct arrival taken = arrivals->next;
	struct str bytes;

	if (taken.offset >= arrivals->events.len)
		return false;
	if (take_bytes(&arrivals->later, sizeof(taken), &bytes))
		memcpy(&arrivals->next, bytes.data, sizeof(taken));
	if (arrivals->next.offset <= taken.offset || arrivals->next.offset > arrivals->events.len)
		arrivals->next.offset = (uint32_t)arrivals->events.len;
	*events = (struct str){ arrivals->events.data + taken.offset,
				arrivals->next.offset - taken.offset };
	*arrival_ns = taken.ns;
	return true;
}
