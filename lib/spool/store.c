#include "lib/spool/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/atomic_file.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/spool/block_file.h"

char *store_path(const char *dir, uint64_t number, const char *kind)
{
	return must_format("%s/%06" PRIu64 ".%s", dir, number, kind);
}

int store_open(const char *dir, uint64_t number, const char *kind)
{
	char *path = store_path(dir, number, kind);
	int fd = open(path, O_RDONLY | O_CLOEXEC), err = -errno;

	free(path);
	return fd < 0 ? err : fd;
}

int64_t store_started_ns(const char *dir, uint64_t segment)
{
	struct block_file file;
	struct block block;
	int64_t started_ns = 0;

	block_file_adopt(&file, store_open(dir, segment, STORE_SEGMENT), NULL);
	while (!started_ns && block_file_next(&file, &block))
		started_ns = block.events.len ? block.arrival_ns : 0;
	block_file_close(&file);
	return started_ns;
}

static void add_number(void *context, const char *name)
{
	struct store_listing *listing = context;

	ARRAY_RESERVE(listing->numbers, listing->capacity, listing->count + 1);
	listing->numbers[listing->count++] = strtoull(name, NULL, 10);
}

int store_list(const char *dir, const char *kind, struct store_listing *listing)
{
	char *pattern = must_format("[0-9]*[0-9].%s", kind);

	*listing = (struct store_listing){ 0 };

	int err = file_list(dir, pattern, add_number, listing);

	if (listing->count)
		qsort(listing->numbers, listing->count, sizeof(*listing->numbers), compare_u64);
	free(pattern);
	return err;
}

bool store_list_recent(const char *dir, const char *kind, uint64_t first, uint64_t end,
		       struct store_listing *listing)
{
	size_t count = 0, bytes = 0;

	store_list(dir, kind, listing);
	while (listing->count && listing->numbers[listing->count - 1] >= end)
		listing->count--;

	size_t start = listing->count;

	while (start && count < STORE_MAX_RECENT_FILES && bytes < STORE_MAX_RECENT_BYTES) {
		if (listing->numbers[--start] >= first)
			continue;
		count++;
		bytes += (size_t)store_status(dir, listing->numbers[start], kind).st_size;
	}
	listing->count -= start;
	if (start)
		memmove(listing->numbers, listing->numbers + start,
			listing->count * sizeof(*listing->numbers));
	return count == STORE_MAX_RECENT_FILES || bytes >= STORE_MAX_RECENT_BYTES;
}

uint64_t store_checkpoint_for(const char *dir, uint64_t segment)
{
	struct store_listing checkpoints;
	uint64_t found = 0;

	store_list(dir, STORE_CHECKPOINT, &checkpoints);
	for (size_t i = 0; i < checkpoints.count && checkpoints.numbers[i] <= segment; i++)
		found = checkpoints.numbers[i];
	free(checkpoints.numbers);
	return found;
}

struct stat store_status(const char *dir, uint64_t number, const char *kind)
{
	char *path = store_path(dir, number, kind);
	struct stat status;

	if (stat(path, &status) < 0)
		status = (struct stat){ 0 };
	free(path);
	return status;
}

uint64_t store_bytes(const char *dir, const char *kind, uint64_t first, uint64_t end)
{
	struct store_listing files;
	uint64_t bytes = 0;

	store_list(dir, kind, &files);
	for (size_t i = 0; i < files.count; i++)
		if (files.numbers[i] >= first && files.numbers[i] < end)
			bytes += (uint64_t)store_status(dir, files.numbers[i], kind).st_size;
	free(files.numbers);
	return bytes;
}

uint64_t store_first_within(const char *dir, uint64_t end, uint64_t max_bytes, uint64_t max_count)
{
	for (uint64_t bytes = 0; end && max_count--; end--) {
		struct stat status = store_status(dir, end - 1, STORE_SEGMENT);

		if (!status.st_nlink || (bytes += (uint64_t)status.st_size) > max_bytes)
			break;
	}
	return end;
}

int64_t store_opened_ns(const char *dir, uint64_t segment)
{
	struct block_file file;
	struct block block = { 0 };

	block_file_adopt(&file, store_open(dir, segment, STORE_SEGMENT), NULL);

	int64_t opened_ns = block_file_next(&file, &block) ? block.arrival_ns : 0;

	block_file_close(&file);
	return opened_ns;
}

static void remove_kind_before(const char *dir, const char *kind, uint64_t first_kept)
{
	struct store_listing listing;

	store_list(dir, kind, &listing);
	for (size_t i = 0; i < listing.count && listing.numbers[i] < first_kept; i++) {
		char *path = store_path(dir, listing.numbers[i], kind);

		unlink(path);
		free(path);
	}
	free(listing.numbers);
}

static void remove_all_but_recent(const char *dir, const char *kind, uint64_t first_kept)
{
	struct store_listing recent;

	if (store_list_recent(dir, kind, first_kept, first_kept, &recent))
		remove_kind_before(dir, kind, recent.numbers[0]);
	free(recent.numbers);
}

void store_remove_before(const char *dir, uint64_t first_kept)
{
	remove_all_but_recent(dir, STORE_SPANS, first_kept);
	remove_all_but_recent(dir, STORE_KEPT, first_kept);
	remove_kind_before(dir, STORE_SEGMENT, first_kept);
	remove_kind_before(dir, STORE_INDEX, first_kept);
	remove_kind_before(dir, STORE_CHECKPOINT, store_checkpoint_for(dir, first_kept));
}

uint64_t store_consumer_key(const char *name)
{
	return hash_str(str_of(name), 0);
}

static int save_metadata(const char *path, struct str metadata, bool syncs_name)
{
	struct buffer content = { 0 };

	block_make_head(&content, NULL, NULL, (struct block){ .metadata = metadata });

	int err = atomic_file_replace(path, buffer_str(&content), syncs_name);

	buffer_free(&content);
	return err;
}

int store_save_metadata(const char *path, struct str metadata)
{
	return save_metadata(path, metadata, true);
}

bool store_load_metadata(const char *path, struct buffer *metadata)
{
	struct block_file file;
	struct block block;

	block_file_open(&file, path, NULL);
	if (block_file_next(&file, &block))
		buffer_append_str(metadata, block.metadata);

	bool is_damaged = block_file_set_aside_unless_whole(&file, path);

	if (is_damaged)
		unlink(path);
	block_file_close(&file);
	return !is_damaged;
}

bool store_load_cursors(const char *dir, struct map *cursors)
{
	char *path = must_format("%s/cursors", dir);
	struct buffer saved = { 0 };
	bool is_whole = store_load_metadata(path, &saved);

	for (struct str metadata = buffer_str(&saved), key, value;
	     metadata_take(&metadata, &key, &value) && key.len == 8 && value.len == 8;)
		map_set(cursors, load_u64(key.data), load_u64(value.data));
	buffer_free(&saved);
	free(path);
	return is_whole;
}

int store_save_cursors(const char *dir, const struct map *cursors)
{
	char *path = must_format("%s/cursors", dir);
	struct buffer metadata = { 0 };

	for (const struct map_slot *slot = cursors->slots;
	     slot && slot < cursors->slots + cursors->capacity; slot++)
		if (slot->value)
			metadata_append(&metadata, STR_OF_VALUE(slot->key),
					STR_OF_VALUE(slot->value));

	/* The name is not synced: with stale cursors, a later process only rewrites the same
	 * files. */
	int err = save_metadata(path, buffer_str(&metadata), false);

	buffer_free(&metadata);
	free(path);
	return err;
}
