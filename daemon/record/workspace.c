#include "daemon/record/workspace.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"

#define FALLBACK_PARENT "/var/tmp"
/* Leaves room for our names in the 108 bytes of a socket's address. */
#define MAX_PARENT_BYTES 70
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-"
#define MAX_OPEN_DIRS 8

static bool is_plain(const char *path)
{
	return strlen(path) <= MAX_PARENT_BYTES && !path[strspn(path, PLAIN_CHARACTERS)];
}

bool workspace_create(struct workspace *workspace, const char *parent)
{
	char *real = realpath(parent, NULL);

	if (real)
		parent = is_plain(real) ? real : FALLBACK_PARENT;
	*workspace = (struct workspace){ .dir = must_format("%s/traced-record-XXXXXX", parent) };

	bool made = mkdtemp(workspace->dir);

	if (made) {
		workspace->socket = must_format("%s/events.sock", workspace->dir);
		workspace->control = must_format("%s/control.sock", workspace->dir);
		workspace->logs = must_format("%s/logs", workspace->dir);
		workspace->segments = must_format("%s/segments", workspace->dir);
	}

	int err = made && mkdir(workspace->logs, 0700) == 0 ? 0 : errno;

	if (err)
		log_error("cannot create a directory in %s: %s; set TMPDIR to another", parent,
			  strerror(err));
	if (err && made)
		workspace_remove(workspace);
	free(real);
	return !err;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	remove(path);
	return 0;
}

static void remove_tree(const char *dir)
{
	nftw(dir, remove_entry, MAX_OPEN_DIRS, FTW_DEPTH | FTW_PHYS);
}

void workspace_remove_segments(const struct workspace *workspace)
{
	remove_tree(workspace->segments);
}

void workspace_remove(const struct workspace *workspace)
{
	remove_tree(workspace->dir);
}

void workspace_free(struct workspace *workspace)
{
	free(workspace->dir);
	free(workspace->socket);
	free(workspace->control);
	free(workspace->logs);
	free(workspace->segments);
}
