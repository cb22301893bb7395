#include "lib/scan/trace_index.h"

#include <assert.h>
#include <errno.h>
#include <sys/stat.h>

#include "lib/base/alloc.h"
#include "lib/base/checksum.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/timeline/keysort.h"

#define MAGIC "TRCX"
#define VERSION 1
#define PAGE_ENTRIES 256
/* Neighbouring pages are read together, up to this many. */
#define MAX_PAGES_PER_READ 16
#define LATEST_BITS 10
/* More keys than this between two entries are passed over by a binary search. */
#define FEW_KEYS 16

struct __attribute__((packed, may_alias)) trace_index_entry {
	uint64_t key;
	uint32_t position;
};

struct __attribute__((packed, may_alias)) part {
	uint64_t offset, checksum;
	uint32_t bytes;
};

struct __attribute__((packed, may_alias)) page {
	struct part part;
	uint64_t first_key, last_key;
};

struct __attribute__((packed, may_alias)) section {
	struct part part;
	char name[TRACE_INDEX_MAX_NAME_BYTES]; /* padded with zeros */
};

struct __attribute__((packed)) footer {
	struct part pages, sections;
	uint32_t version;
	char magic[4];
};

static struct part part_of(uint64_t offset, struct str bytes)
{
	return (struct part){ offset, checksum(bytes), (uint32_t)bytes.len };
}

static void write_bytes(struct trace_index *index, struct str bytes)
{
	if (!index->error)
		index->error = index->fd < 0            ? index->fd
			       : bytes.len > UINT32_MAX ? -EFBIG
							: file_write_at(index->fd, bytes.data,
									bytes.len, index->bytes);
	index->bytes += bytes.len;
}

static struct part write_part(struct trace_index *index, struct str bytes)
{
	struct part part = part_of(index->bytes, bytes);

	write_bytes(index, bytes);
	return part;
}

/* Sorts the run, and returns how many distinct entries it has at the start of `sorted`. */
static size_t sort_run(struct sort_key *keys, size_t count, struct sort_key *scratch,
		       struct trace_index_entry *sorted)
{
	size_t distinct = 0;

	keysort(keys, scratch, count);
	for (size_t i = 0; i < count; i++)
		if (!i || sort_key_before(&keys[i - 1], &keys[i]))
			sorted[distinct++] =
				(struct trace_index_entry){ keys[i].words[0],
							    (uint32_t)keys[i].words[1] };
	return distinct;
}

static void write_run(struct trace_index *index)
{
	size_t count = index->run.len / sizeof(struct sort_key);

	if (!count)
		return;

	struct sort_key *scratch = must_realloc(NULL, index->run.len);
	struct trace_index_entry *entries = (struct trace_index_entry *)scratch;

	count = sort_run((struct sort_key *)index->run.data, count, scratch, entries);
	for (size_t first = 0; first < count && !index->error; first += PAGE_ENTRIES) {
		size_t end = MIN(first + PAGE_ENTRIES, count);
		struct page page = { part_of(index->bytes + first * sizeof(*entries),
					     str_between((const char *)(entries + first),
							 (const char *)(entries + end))),
				     entries[first].key, entries[end - 1].key };

		buffer_append(&index->pages, &page, sizeof(page));
	}
	write_bytes(index, (struct str){ (const char *)entries, count * sizeof(*entries) });
	index->run.len = 0;
	free(scratch);
}

bool trace_index_add(struct trace_index *index, uint64_t key, uint32_t position)
{
	if (unlikely(!index->latest)) {
		index->latest = must_alloc(sizeof(*index->latest) << LATEST_BITS);
		/* The key 0 has this slot, and must not seem to have been added. */
		index->latest[hash_slot(0, LATEST_BITS)].key = 1;
	}

	struct trace_index_entry *latest = &index->latest[hash_slot(key, LATEST_BITS)];

	if (latest->key == key && latest->position == position)
		return false;
	*latest = (struct trace_index_entry){ key, position };
	buffer_append(&index->run, &(struct sort_key){ { key, position } },
		      sizeof(struct sort_key));
	/* A buffer keeps a byte spare, so one entry more would double it. */
	if (unlikely(index->run.len == (TRACE_INDEX_RUN_ENTRIES - 1) * sizeof(struct sort_key)))
		write_run(index);
	return true;
}

static struct section section_named(const char *name)
{
	struct section section = { 0 };
	struct str text = str_of(name);

	assert(text.len <= sizeof(section.name));
	memcpy(section.name, text.data, text.len);
	return section;
}

void trace_index_add_section(struct trace_index *index, const char *name, struct str content)
{
	struct section section = section_named(name);

	section.part = write_part(index, content);
	buffer_append(&index->sections, &section, sizeof(section));
}

int trace_index_finish(struct trace_index *index)
{
	struct footer footer = { .version = VERSION, .magic = MAGIC };

	write_run(index);
	if (MAX(index->pages.len, index->sections.len) > TRACE_INDEX_MAX_LIST_BYTES)
		return -EFBIG;
	footer.pages = write_part(index, buffer_str(&index->pages));
	footer.sections = write_part(index, buffer_str(&index->sections));
	write_bytes(index, STR_OF_VALUE(footer));
	return index->error;
}

static int read_bytes(const struct trace_index *index, uint64_t offset, size_t len,
		      struct buffer *out)
{
	out->len = 0;
	if (offset > index->bytes || len > index->bytes - offset)
		return -EBADMSG;

	ssize_t got = file_read_at(index->fd, buffer_room(out, len), len, offset);

	if (got != (ssize_t)len)
		return got < 0 ? (int)got : -EBADMSG;
	out->len = len;
	return 0;
}

static int read_part(const struct trace_index *index, struct part part, struct buffer *out)
{
	int err = read_bytes(index, part.offset, part.bytes, out);

	return err || checksum(buffer_str(out)) == part.checksum ? err : -EBADMSG;
}

static int read_list(const struct trace_index *index, struct part part, size_t item_bytes,
		     struct buffer *list)
{
	if (part.bytes > TRACE_INDEX_MAX_LIST_BYTES || part.bytes % item_bytes)
		return -EBADMSG;
	return read_part(index, part, list);
}

int trace_index_open(struct trace_index *index, int fd)
{
	struct footer footer;
	struct stat status;

	*index = (struct trace_index){ .fd = fd };
	if (fd < 0 || fstat(fd, &status) < 0)
		return fd < 0 ? fd : -errno;
	index->bytes = (uint64_t)status.st_size;

	int err = read_bytes(index, index->bytes - sizeof(footer), sizeof(footer), &index->pages);

	if (err)
		return err;
	memcpy(&footer, index->pages.data, sizeof(footer));
	if (memcmp(footer.magic, MAGIC, sizeof(footer.magic)) != 0 || footer.version != VERSION)
		return -EBADMSG;
	err = read_list(index, footer.pages, sizeof(struct page), &index->pages);
	return err ? err
		   : read_list(index, footer.sections, sizeof(struct section), &index->sections);
}

int trace_index_read_section(const struct trace_index *index, const char *name,
			     struct buffer *content)
{
	struct section wanted = section_named(name);

	for (size_t at = 0; at < index->sections.len; at += sizeof(wanted)) {
		const struct section *section = (const struct section *)(index->sections.data + at);

		if (memcmp(section->name, wanted.name, sizeof(wanted.name)) == 0)
			return read_part(index, section->part, content);
	}
	return -ENOENT;
}

/* How many of the search's keys are below `key`. It has no branch that depends on them. */
static size_t count_below(const struct trace_search *search, uint64_t key)
{
	size_t first = 0, count = search->key_count;

	for (; count > 1; count -= count / 2)
		first += search->keys[first + count / 2 - 1] < key ? count / 2 : 0;
	return first + (count && search->keys[first] < key);
}

static bool wants_any(const struct trace_search *search, uint64_t first_key, uint64_t last_key)
{
	if (!search->keys)
		return first_key <= search->last_key && search->first_key <= last_key;

	size_t next = count_below(search, first_key);

	return next < search->key_count && search->keys[next] <= last_key;
}

bool trace_search_wants(const struct trace_search *search, uint64_t key)
{
	return wants_any(search, key, key);
}

static void search_page(struct trace_search *search, const struct trace_index_entry *entry,
			const struct trace_index_entry *end)
{
	if (!search->keys) {
		for (; entry < end; entry++)
			if (trace_search_wants(search, entry->key))
				search->found(search, entry->key, entry->position);
		return;
	}
	for (size_t i = 0; entry < end; entry++) {
		if (i + FEW_KEYS < search->key_count && search->keys[i + FEW_KEYS] < entry->key)
			i = count_below(search, entry->key);
		while (i < search->key_count && search->keys[i] < entry->key)
			i++;
		if (i == search->key_count)
			return;
		if (search->keys[i] == entry->key)
			search->found(search, entry->key, entry->position);
	}
}

/* The pages lie back to back, in `bytes`. */
static int search_pages(struct trace_search *search, const struct page *page, struct str bytes)
{
	for (; bytes.len; bytes = str_after(bytes, page++->part.bytes)) {
		struct str entries = { bytes.data, page->part.bytes };

		if (!entries.len || entries.len % sizeof(struct trace_index_entry) ||
		    checksum(entries) != page->part.checksum)
			return -EBADMSG;
		search_page(search, (const struct trace_index_entry *)entries.data,
			    (const struct trace_index_entry *)str_end(entries));
	}
	return 0;
}

int trace_index_search(const struct trace_index *index, struct trace_search *search)
{
	const struct page *pages = (const struct page *)index->pages.data;
	size_t count = index->pages.len / sizeof(*pages);
	struct buffer bytes = { 0 };
	int err = index->error;

	for (size_t first = 0, end; first < count && !err; first = MAX(end, first + 1)) {
		size_t len = 0;

		for (end = first; end < MIN(count, first + MAX_PAGES_PER_READ) &&
				  pages[end].part.offset == pages[first].part.offset + len &&
				  wants_any(search, pages[end].first_key, pages[end].last_key);
		     end++)
			len += pages[end].part.bytes;
		if (len && !(err = read_bytes(index, pages[first].part.offset, len, &bytes)))
			err = search_pages(search, &pages[first], buffer_str(&bytes));
	}
	for (size_t at = 0; at < index->run.len && !err; at += sizeof(struct sort_key)) {
		const uint64_t *words = ((const struct sort_key *)(index->run.data + at))->words;

		if (trace_search_wants(search, words[0]))
			search->found(search, words[0], (uint32_t)words[1]);
	}
	buffer_free(&bytes);
	return err;
}

void trace_index_free(struct trace_index *index)
{
	buffer_free(&index->pages);
	buffer_free(&index->sections);
	buffer_free(&index->run);
	free(index->latest);
	index->latest = NULL;
}
