#include "daemon/record/workspace.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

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

static bool is_reachable_by_all(const char *dir)
{
	char *path = must_strdup(dir);
	struct stat status;
	bool is_reachable = true;

	for (char *end = path + strlen(path); is_reachable && end && end > path;
	     end = strrchr(path, '/')) {
		*end = '\0';
		is_reachable = stat(path, &status) == 0 && status.st_mode & S_IXOTH;
	}
	free(path);
	return is_reachable;
}

/* $TMPDIR is often private. Returns NULL, with errno set, on failure. */
static char *make_public_dir(const char *parent)
{
	const char *choices[] = { parent, FALLBACK_PARENT, "/tmp", parent };

	for (size_t i = 0; i < COUNT_OF(choices); i++) {
		char *dir = must_format("%s/traced-node-XXXXXX", choices[i]);

		if ((i + 1 == COUNT_OF(choices) || is_reachable_by_all(choices[i])) &&
		    mkdtemp(dir)) {
			chmod(dir, 0755);
			return dir;
		}
		free(dir);
	}
	return NULL;
}

int workspace_create(struct workspace *workspace, const char *parent, struct error *error)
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

	if (made && mkdir(workspace->logs, 0700) == 0)
		workspace->public_dir = make_public_dir(parent);

	int err = workspace->public_dir ? 0 : -errno;

	if (err)
		error_set(error, err, "cannot create a directory in %s: %s; set TMPDIR to another",
			  parent, strerror(-err));
	if (err && made)
		workspace_remove(workspace);
	free(real);
	return err;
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
	if (workspace->public_dir)
		remove_tree(workspace->public_dir);
}

void workspace_free(struct workspace *workspace)
{
	free(workspace->dir);
	free(workspace->socket);
	free(workspace->control);
	free(workspace->logs);
	free(workspace->segments);
	free(workspace->public_dir);
}
