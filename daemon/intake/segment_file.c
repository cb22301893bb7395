#include "daemon/intake/segment_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/pages.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static char *path_of(const struct segment_file *file, uint64_t segment)
{
	return store_path(file->dir->path, segment, STORE_SEGMENT);
}

/* It is readable too, for a repair. */
static int open_path(struct segment_file *file, const char *path, int flags)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);

	if (fd < 0)
		return -errno;
	segment_file_close(file);
	pages_go_direct(fd);
	file->fd = fd;
	file->is_name_synced = file->is_suspect = false;
	return 0;
}

int segment_file_open(struct segment_file *file, uint64_t segment)
{
	char *path = path_of(file, segment);
	int err = state_dir_restore(file->dir);

	if (!err)
		err = open_path(file, path, O_CREAT);
	if (!err)
		file->segment = segment;
	free(path);
	return err;
}

static bool is_in_place(const struct segment_file *file)
{
	char *path = path_of(file, file->segment);
	bool is_there = file_is_at(file->fd, path);

	free(path);
	return is_there;
}

int segment_file_sync(struct segment_file *file, bool has_new_bytes)
{
	if (has_new_bytes && fdatasync(file->fd) < 0) {
		file->is_suspect = true;
		return -errno;
	}

	int err = file->is_name_synced ? 0 : state_dir_sync(file->dir, !file->is_dir_name_synced);

	if (!is_in_place(file))
		return -ESTALE;
	if (!err)
		file->is_name_synced = file->is_dir_name_synced = true;
	return err;
}

int segment_file_repair(struct segment_file *file, uint64_t bytes)
{
	char *path = path_of(file, file->segment);
	int err = state_dir_restore(file->dir);

	/* A second sync of the same file can succeed without writing what the first one dropped. */
	if (!err && (file->is_suspect || !is_in_place(file))) {
		err = block_file_copy(file->fd, bytes, path);
		if (!err)
			err = open_path(file, path, 0);
	}
	free(path);
	return err ? err : segment_file_sync(file, true);
}

void segment_file_close(struct segment_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}
