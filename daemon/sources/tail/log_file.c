#include "daemon/sources/tail/log_file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/pages.h"

bool log_file_is(const struct tail_offset *resume_at, const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_dev == resume_at->device &&
	       status->st_ino == resume_at->inode;
}

int log_file_open(const struct tail_offset *resume_at, const char *path, struct stat *status)
{
	int fd = open(path, TAIL_OPEN_FLAGS);

	if (fd < 0)
		return errno == ELOOP || errno == ENOTDIR ? -ENOENT : -errno;
	if (fstat(fd, status) == 0 && log_file_is(resume_at, status))
		return fd;
	close(fd);
	return -ENOENT;
}

char *log_file_path(int fd)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return realpath(link, NULL);
}

char *log_file_directory(const char *path)
{
	return must_format("%.*s", (int)(basename(path) - path), path);
}

static size_t without_trailing_nuls(const char *data, size_t len)
{
	while (len && !data[len - 1])
		len--;
	return len;
}

/* UINT64_MAX if there is none. */
static uint64_t next_data(int fd, uint64_t offset)
{
	off_t found = lseek(fd, (off_t)offset, SEEK_DATA);

	return found >= 0 ? (uint64_t)found : errno == ENXIO ? UINT64_MAX : offset;
}

/* The last NUL of a hole is still read, so that it separates a cut line before the hole from what
 * follows. A hole at the end is not skipped, because a writer that does not append fills it from
 * its start. */
static enum log_read skip_hole(int fd, struct log_range *range, size_t known_bytes)
{
	uint64_t data = next_data(fd, range->offset + known_bytes);

	if (data >= range->end && !range->is_final)
		return LOG_AT_END;
	range->offset = data >= range->end ? range->end : MAX(data - 1, range->offset + 1);
	range->before_hash = tail_hash_before(fd, range->offset);
	return LOG_ADVANCED;
}

/* Near the start of a file all earlier bytes are kept, for the hash of its head. */
static size_t bytes_kept_before(uint64_t offset)
{
	return offset < TAIL_HEAD_BYTES ? offset : TAIL_BEFORE_BYTES;
}

/* The bytes before the range are read with it, so that a rewrite cannot slip in after the check. */
enum log_read log_file_read(int fd, struct log_range *range, struct log_window *window)
{
	struct chunk *chunk = window->chunk;
	size_t *len = &window->len;
	size_t before = bytes_kept_before(range->offset), checked = MIN(before, TAIL_BEFORE_BYTES);
	char *start = (char *)chunk + offsetof(struct chunk, data) - before;
	ssize_t got = file_read_at(fd, start,
				   before + MIN(range->end - range->offset, sizeof(chunk->data)),
				   range->offset - before);

	*len = 0;
	if (got <= (ssize_t)before ||
	    hash_str((struct str){ start + before - checked, checked }, 0) != range->before_hash)
		return LOG_CHANGED;
	*len = without_trailing_nuls(chunk->data, (size_t)got - before);
	if (!*len)
		return skip_hole(fd, range, (size_t)got - before);

	size_t hashed = MIN(before + *len, TAIL_BEFORE_BYTES);

	memcpy(window->before, start, before);
	window->before_len = before;
	window->offset = range->offset;
	range->offset += *len;
	range->before_hash = hash_str((struct str){ start + before + *len - hashed, hashed }, 0);
	return LOG_ADVANCED;
}

/* Copies bytes of the file, which must all be in the window or just before it. */
static void copy_range(const struct log_window *window, uint64_t start, size_t len, char *out)
{
	size_t behind = window->offset - MIN(start, window->offset), early = MIN(behind, len);

	memcpy(out, window->before + window->before_len - behind, early);
	if (early < len)
		memcpy(out + early, window->chunk->data + (start + early - window->offset),
		       len - early);
}

/* Hashes the bytes in memory, because the file may have been truncated since they were read. Its
 * copy is then recognised by this hash. */
static uint64_t hash_as_read(const struct log_window *window, uint64_t start, uint64_t end)
{
	char bytes[TAIL_HEAD_BYTES];

	if (start + window->before_len < window->offset)
		return TAIL_HASH_UNKNOWN;
	copy_range(window, start, end - start, bytes);
	return hash_str((struct str){ bytes, end - start }, 0);
}

void log_window_skip(struct log_window *window, size_t len)
{
	char before[sizeof(window->before)];
	size_t before_len = MIN(window->before_len + len, sizeof(before));

	copy_range(window, window->offset + len - before_len, before_len, before);
	memcpy(window->before, before, before_len);
	window->before_len = before_len;
	window->offset += len;
	window->len -= len;
	memmove(window->chunk->data, window->chunk->data + len, window->len);
}

void log_window_advance_offset(const struct log_window *window, struct tail_offset *resume_at,
			       uint64_t offset)
{
	if (offset == resume_at->offset)
		return;
	if (resume_at->offset < TAIL_HEAD_BYTES)
		resume_at->head_hash = hash_as_read(window, 0, MIN(offset, TAIL_HEAD_BYTES));
	resume_at->before_hash =
		hash_as_read(window, offset - MIN(offset, TAIL_BEFORE_BYTES), offset);
	resume_at->offset = offset;
	resume_at->flags &= ~(uint64_t)TAIL_IS_COPY;
}

bool log_file_ends_at(int fd, uint64_t offset)
{
	char page[PAGE_BYTES];
	ssize_t got = file_read_at(fd, page, sizeof(page), offset);

	return got == 0 || (got > 0 && !without_trailing_nuls(page, (size_t)got) &&
			    next_data(fd, offset + (size_t)got) == UINT64_MAX);
}

enum {
	DIRECTORY_EMPTY = 1,
	DIRECTORY_IN_USE
};

/* Returns the key under which the index says whether the directory is empty. */
static uint64_t index_directory(struct inode_index *index, const char *dir)
{
	uint64_t key = hash_str(str_of(dir), 0);

	if (map_get(&index->name_of_inode, key))
		return key;

	DIR *listing = opendir(dir);
	size_t names_before = index->names.len;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (entry->d_type != DT_REG && entry->d_type != DT_UNKNOWN)
			continue;
		map_set(&index->name_of_inode, hash_pair(entry->d_ino, key), index->names.len + 1);
		buffer_append(&index->names, entry->d_name, strlen(entry->d_name) + 1);
	}
	if (listing)
		closedir(listing);
	map_set(&index->name_of_inode, key,
		index->names.len > names_before ? DIRECTORY_IN_USE : DIRECTORY_EMPTY);
	return key;
}

static bool has_inode(const char *path, uint64_t inode, struct stat *status)
{
	return lstat(path, status) == 0 && S_ISREG(status->st_mode) && status->st_ino == inode;
}

char *log_file_locate(struct inode_index *index, const struct tail_offset *resume_at,
		      const char *path, struct stat *status)
{
	if (has_inode(path, resume_at->inode, status))
		return must_strdup(path);

	char *dir = log_file_directory(path), *found = NULL;
	uint64_t key = index_directory(index, dir);
	uint64_t name = map_get(&index->name_of_inode, hash_pair(resume_at->inode, key));

	if (name)
		found = must_format("%s%s", dir, index->names.data + name - 1);
	free(dir);
	if (found && has_inode(found, resume_at->inode, status) &&
	    tail_offset_matches_path(resume_at, found))
		return found;
	free(found);
	return NULL;
}

/* A directory that is missing or has no files may be where a disk has yet to be mounted. */
bool log_file_is_gone(struct inode_index *index, const struct tail_offset *resume_at,
		      const char *path)
{
	char *dir = log_file_directory(path);
	uint64_t key = index_directory(index, dir);
	struct stat status;
	bool is_gone = map_get(&index->name_of_inode, key) == DIRECTORY_IN_USE &&
		       stat(dir, &status) == 0 && status.st_dev == resume_at->device;

	free(dir);
	return is_gone;
}

void inode_index_free(struct inode_index *index)
{
	map_free(&index->name_of_inode);
	buffer_free(&index->names);
}
