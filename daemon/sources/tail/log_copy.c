#include "daemon/sources/tail/log_copy.h"

#include <ctype.h>

#include "lib/base/file.h"
#include "lib/read/foreign.h"

struct str log_stem(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	return dot && dot > name ? str_between(path, dot) : str_of(path);
}

size_t log_unnumbered_len(const char *path)
{
	const char *name = basename(path), *start = name + strlen(name);

	while (start > name && strchr("0123456789.-_", start[-1]))
		start--;
	start += strspn(start, "0123456789");
	return start > name && *start && isdigit((unsigned char)start[1]) ? (size_t)(start - path)
									  : 0;
}

static bool extends(const char *path, struct str start)
{
	return !strncmp(path, start.data, start.len) && path[start.len] &&
	       !isalnum((unsigned char)path[start.len]) && !strchr(path + start.len, '/');
}

uint64_t log_copy_min_bytes(const char *original, const char *copy)
{
	if (!strcmp(original, copy) || extends(copy, str_of(original)))
		return 1;
	/* Only the longer name is the copy, so that two files never wait for each other. */
	return strlen(copy) > strlen(original) && extends(copy, log_stem(original))
		       ? LOG_COPY_CONVINCING_BYTES
		       : UINT64_MAX;
}

bool log_copy_starts_alike(int fd, int other_fd, uint64_t len)
{
	return tail_hash_head(fd, len) == tail_hash_head(other_fd, len) &&
	       tail_hash_before(fd, len) == tail_hash_before(other_fd, len);
}

void log_copy_resume_offset(const struct tail_offset *original, int fd, uint64_t size,
			    struct tail_offset *resume_at)
{
	*resume_at = *original;
	if (size >= original->offset)
		return;
	resume_at->offset = size;
	resume_at->before_hash = tail_hash_before(fd, size);
	resume_at->resting_line = 0;
	tail_offset_hash_head(resume_at, fd);
}

bool log_copy_fits(const struct tail_offset *original, int fd, uint64_t size)
{
	if (size >= original->offset)
		return original->offset && tail_offset_matches(original, fd);
	return size >= TAIL_HEAD_BYTES && original->head_hash == tail_hash_head(fd, size);
}

bool log_copy_is_readable(int fd)
{
	char head[64] = "";
	ssize_t len = file_read_at(fd, head, sizeof(head) - 1, 0);

	return len > 0 && !foreign_format((struct str){ head, (size_t)len });
}
