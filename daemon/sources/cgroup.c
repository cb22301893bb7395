#include "daemon/sources/cgroup.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"

#define CONTAINER_ID_DIGITS 64
#define UNIT_NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"

/* Docker, Podman and containerd each put the id somewhere in the path. A user's own manager is a
 * service too, but says nothing of what runs under it. */
static void see_part(const char *part, char *name, size_t room)
{
	for (const char *at = part; *at; at++)
		if (strspn(at, "0123456789abcdef") == CONTAINER_ID_DIGITS)
			snprintf(name, room, "container-%.12s", at);
	if (str_ends_with(str_of(part), ".service") && !str_starts_with(str_of(part), "user@") &&
	    !str_starts_with(str_of(name), "container-") && !part[strspn(part, UNIT_NAME_BYTES)])
		snprintf(name, room, "%s", part);
}

static void read_name(pid_t pid, char *name, size_t room)
{
	struct buffer content = { 0 };
	char path[32];

	*name = '\0';
	snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
	if (file_load(path, 16 * KiB, &content) == 0)
		for (char *rest = content.data; rest;)
			see_part(strsep(&rest, "/\n"), name, room);
	buffer_free(&content);
}

bool cgroup_name_of(pid_t pid, char *name, size_t room)
{
	static _Thread_local char own[128];
	static _Thread_local bool own_known;

	if (!own_known)
		read_name(getpid(), own, MIN(sizeof(own), room));
	own_known = true;
	read_name(pid, name, room);
	return *name && strcmp(name, own) != 0;
}
