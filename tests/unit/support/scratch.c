#include "tests/unit/support/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/support/test.h"

static char *dir;

const char *scratch_dir(void)
{
	const char *parent = getenv("TMPDIR");

	if (!dir) {
		dir = must_format("%s/traced-unit-XXXXXX", parent && *parent ? parent : P_tmpdir);
		check(mkdtemp(dir), "cannot make %s", dir);
	}
	return dir;
}

const char *scratch_path(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", scratch_dir(), name);
	return path;
}

void scratch_write(const char *path, struct str content)
{
	/* Some file systems flush a file that is truncated and written again. */
	unlink(path);

	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	assert_int_equal(file_write(fd, content.data, content.len), 0);
	assert_int_equal(close(fd), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

int scratch_remove(void)
{
	int err = dir ? nftw(dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : 0;

	free(dir);
	dir = NULL;
	return err;
}
