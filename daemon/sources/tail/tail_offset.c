#include "daemon/sources/tail/tail_offset.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

#define OFFSET_TAG "tail"

uint64_t tail_offset_key(uint64_t device, uint64_t inode)
{
	return hash_pair(inode, hash_str(STR(OFFSET_TAG), device));
}

void tail_offset_encode(const struct tail_offset *resume_at, const char *path, struct buffer *out)
{
	buffer_append_str(out, STR(OFFSET_TAG));
	buffer_append(out, resume_at, sizeof(*resume_at));
	buffer_append_str(out, str_of(path));
}

bool tail_offset_decode(struct str value, struct tail_offset *resume_at, struct str *path)
{
	if (!str_starts_with(value, OFFSET_TAG) ||
	    value.len < strlen(OFFSET_TAG) + sizeof(*resume_at))
		return false;
	memcpy(resume_at, value.data + strlen(OFFSET_TAG), sizeof(*resume_at));
	*path = str_after(value, strlen(OFFSET_TAG) + sizeof(*resume_at));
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

void tail_offset_hash_head(struct tail_offset *resume_at, int fd)
{
	resume_at->head_hash = tail_hash_head(fd, resume_at->offset);
}

bool tail_offset_fill_hashes(struct tail_offset *resume_at, int fd)
{
	bool lacks_head = resume_at->offset && resume_at->head_hash == TAIL_HASH_UNKNOWN,
	     lacks_before = resume_at->offset && resume_at->before_hash == TAIL_HASH_UNKNOWN;

	if (lacks_head)
		tail_offset_hash_head(resume_at, fd);
	if (lacks_before)
		resume_at->before_hash = tail_hash_before(fd, resume_at->offset);
	return lacks_head || lacks_before;
}

bool tail_offset_matches(const struct tail_offset *resume_at, int fd)
{
	return !resume_at->offset ||
	       ((resume_at->head_hash == TAIL_HASH_UNKNOWN ||
		 resume_at->head_hash == tail_hash_head(fd, resume_at->offset)) &&
		(resume_at->before_hash == TAIL_HASH_UNKNOWN ||
		 resume_at->before_hash == tail_hash_before(fd, resume_at->offset)));
}

bool tail_offset_matches_path(const struct tail_offset *resume_at, const char *path)
{
	int fd = open(path, TAIL_OPEN_FLAGS);
	bool matches = fd >= 0 && resume_at->offset && tail_offset_matches(resume_at, fd);

	if (fd >= 0)
		close(fd);
	return matches;
}
