#include "lib/base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

static void release(struct atomic_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	free(file->path);
	free(file->hidden_path);
	*file = (struct atomic_file){ 0 };
}

char *atomic_file_hidden_path(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	return must_format("%.*s.%.200s.%d.part", (int)(name - path), path, name, getpid());
}

int atomic_file_open(struct atomic_file *file, const char *path, mode_t mode)
{
	file->path = must_strdup(path);
	file->hidden_path = atomic_file_hidden_path(path);
	unlink(file->hidden_path);
	file->fd = open(file->hidden_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	int err = file->fd < 0 ? -errno : 0;

	if (err)
		release(file);
	return err;
}

int atomic_file_commit(struct atomic_file *file, bool durable)
{
	if ((durable && fdatasync(file->fd) < 0) || rename(file->hidden_path, file->path) < 0) {
		int err = -errno;

		atomic_file_discard(file);
		return err;
	}
	release(file);
	return 0;
}

void atomic_file_discard(struct atomic_file *file)
{
	if (!file->path)
		return;
	unlink(file->hidden_path);
	release(file);
}

static void remove_entry(void *dir, const char *name)
{
	char *path = must_format("%s/%s", (const char *)dir, name);

	unlink(path);
	free(path);
}

void atomic_file_remove_leftovers(const char *dir, const char *pattern)
{
	char *hidden = must_format(".%s.[0-9]*.part", pattern);

	file_list(dir, hidden, remove_entry, (void *)dir);
	free(hidden);
}

int atomic_file_replace(const char *path, struct str content, bool syncs_name)
{
	struct atomic_file file;
	int err = atomic_file_open(&file, path, 0600);

	if (!err)
		err = file_write(file.fd, content.data, content.len);
	if (!err)
		err = atomic_file_commit(&file, true);
	atomic_file_discard(&file);
	return err || !syncs_name ? err : file_sync_name(path);
}
