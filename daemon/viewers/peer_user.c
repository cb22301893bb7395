#include "daemon/viewers/peer_user.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/net/address.h"
#include "lib/base/decimal.h"
#include "lib/base/file.h"

/* The kernel may skip a row of a table that changes while it is read. */
#define TRIES 3

/* A socket of either family can connect to an IPv4 address. */
static const struct table {
	const char *path;
	bool is_ipv6;
} tables[] = { { "/proc/self/net/tcp", false }, { "/proc/self/net/tcp6", true } };

struct endpoint_text {
	char text[40];
};

/* As the tables spell it: each 32-bit word as a number in the host's byte order. */
static struct endpoint_text spell(const struct table *table, const struct sockaddr_in *address)
{
	struct endpoint_text out;
	int len = table->is_ipv6 ? sprintf(out.text, "%016X%08X", 0, htonl(0xffff)) : 0;

	sprintf(out.text + len, "%08X:%04X", address->sin_addr.s_addr, ntohs(address->sin_port));
	return out;
}

static bool find_in(const struct table *table, const struct sockaddr_in *peer,
		    const struct sockaddr_in *own, uid_t *user)
{
	struct endpoint_text from = spell(table, peer), to = spell(table, own);
	FILE *file = fopen(table->path, "re");
	char line[512], local[40], remote[40], uid[16], inode[24];
	bool found = false;
	int64_t number = 0;

	/* A socket that was closed has inode 0, and may be listed as root's. */
	while (file && !found && fgets(line, sizeof(line), file))
		found = sscanf(line, "%*s %39s %39s %*s %*s %*s %*s %15s %*s %23s", local, remote,
			       uid, inode) == 4 &&
			!strcmp(local, from.text) && !strcmp(remote, to.text) &&
			strcmp(inode, "0") != 0 && decimal_to_integer(str_of(uid), &number);
	if (file)
		fclose(file);
	*user = (uid_t)number;
	return found;
}

bool peer_user_find(int fd, uid_t *user)
{
	struct address own = { .len = sizeof(own.v4) }, peer = own;

	if (getsockname(fd, &own.any, &own.len) < 0 || getpeername(fd, &peer.any, &peer.len) < 0)
		return false;
	for (size_t i = 0; i < TRIES * COUNT_OF(tables); i++)
		if (find_in(&tables[i % COUNT_OF(tables)], &peer.v4, &own.v4, user))
			return true;
	return false;
}

static bool names_user(const char *text, uid_t user)
{
	int64_t number;

	return text && decimal_to_integer(str_of(text), &number) && number == user;
}

/* Root can read the trace anyway, and some SSH servers forward ports as root. */
bool peer_user_is_trusted(uid_t user)
{
	struct buffer login = { 0 };
	bool has_logged_in =
		file_load("/proc/self/loginuid", 16, &login) == 0 && names_user(login.data, user);

	buffer_free(&login);
	return !user || user == geteuid() || has_logged_in || names_user(getenv("SUDO_UID"), user);
}
