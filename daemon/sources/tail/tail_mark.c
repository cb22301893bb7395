#include "daemon/sources/tail/tail_mark.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

#define MARK_TAG "tail"

uint64_t tail_mark_key(uint64_t device, uint64_t inode)
{
	return hash_pair(inode, hash_str(STR(MARK_TAG), device));
}

void tail_mark_encode(const struct tail_mark *mark, const char *path, struct buffer *out)
{
	buffer_append_str(out, STR(MARK_TAG));
	buffer_append(out, mark, sizeof(*mark));
	buffer_append_str(out, str_of(path));
}

bool tail_mark_decode(struct str value, struct tail_mark *mark, struct str *path)
{
	if (!str_starts_with(value, MARK_TAG) || value.len < strlen(MARK_TAG) + sizeof(*mark))
		return false;
	memcpy(mark, value.data + strlen(MARK_TAG), sizeof(*mark));
	*path = str_after(value, strlen(MARK_TAG) + sizeof(*mark));
	return true;
}

static uint64_t hash_range(int fd, uint64_t start, uint64_t end)
{
	char bytes[TAIL_HEAD_BYTES];
	ssize_t got = file_read_at(fd, bytes, end - start, start);

	return hash_str((struct str){ bytes, got < 0 ? 0 : (size_t)got }, 0);
}

uint64_t tail_hash_before(int fd, uint64_t offset)
{
	return hash_range(fd, offset - MIN(offset, TAIL_BEFORE_BYTES), offset);
}

uint64_t tail_hash_head(int fd, uint64_t offset)
{
	return hash_range(fd, 0, MIN(offset, TAIL_HEAD_BYTES));
}

void tail_mark_hash_head(struct tail_mark *mark, int fd)
{
	mark->head_hash = tail_hash_head(fd, mark->offset);
}

bool tail_mark_matches(const struct tail_mark *mark, int fd)
{
	return !mark->offset || (mark->head_hash == tail_hash_head(fd, mark->offset) &&
				 mark->before_hash == tail_hash_before(fd, mark->offset));
}

bool tail_mark_matches_path(const struct tail_mark *mark, const char *path)
{
	int fd = open(path, TAIL_OPEN_FLAGS);
	bool matches = fd >= 0 && mark->offset && tail_mark_matches(mark, fd);

	if (fd >= 0)
		close(fd);
	return matches;
}
