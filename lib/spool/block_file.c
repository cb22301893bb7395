#include "lib/spool/block_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

void block_file_open(struct block_file *file, const char *path, struct catalog *catalog)
{
	struct stat status;

	*file = (struct block_file){ .catalog = catalog, .fd = open(path, O_RDONLY | O_CLOEXEC) };
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		file->error = -errno;
	else
		file->size = (uint64_t)status.st_size;
}

static bool read_bytes(struct block_file *file, void *data, size_t len)
{
	ssize_t got = file_read_at(file->fd, data, len, file->offset);

	if (got < 0)
		file->error = (int)got;
	return got == (ssize_t)len;
}

bool block_file_next(struct block_file *file, struct block *block)
{
	struct block_header header;

	if (file->error || !read_bytes(file, &header, sizeof(header)))
		return false;

	int64_t size = block_size(&header);

	/* One file has one version, so only the first block can be from a later program. */
	if (size == -EPROTONOSUPPORT && !file->offset)
		file->error = (int)size;
	file->damaged = size < 0 && !file->error;
	if (size < 0 || file->offset + (uint64_t)size > file->size)
		return false;
	buffer_reset(&file->bytes, MAX((size_t)size, MiB) * 2);
	if (!read_bytes(file, buffer_room(&file->bytes, (size_t)size), (size_t)size))
		return false;
	file->damaged = !block_open((struct str){ file->bytes.data, (size_t)size }, block) ||
			(file->catalog && !block_define(block, file->catalog));
	if (!file->damaged)
		file->offset += (uint64_t)size;
	return !file->damaged;
}

int block_file_close(struct block_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	buffer_free(&file->bytes);
	return file->error;
}
