#include "daemon/sources/peer.h"

#include <stdio.h>

#include "daemon/sources/cgroup.h"
#include "daemon/sources/process.h"
#include "daemon/sources/script_access.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"

static void read_program(struct peer *peer)
{
	struct buffer content = { 0 }, text = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/comm", peer->pid);
	if (file_load(path, sizeof(peer->program), &content) == 0) {
		utf8_append_repaired(&text,
				     (struct str){ content.data, strcspn(content.data, "\n") });
		if (text.len < sizeof(peer->program))
			memcpy(peer->program, buffer_str(&text).data, text.len);
	}
	buffer_free(&content);
	buffer_free(&text);
}

void peer_look_up_process(int fd, struct peer *peer)
{
	/* The names come first: they are lost once the process has ended. */
	read_program(peer);
	if (!cgroup_name_of(peer->pid, peer->source, sizeof(peer->source)))
		snprintf(peer->source, sizeof(peer->source), "%s",
			 *peer->program ? peer->program : peer->scope);
	process_sender_of_peer(fd, peer->pid, peer->sender);
	peer->has_our_root = process_root_of(peer->pid) == ROOT_OURS;
	peer->started_ns = peer->has_our_root ? process_started_ns(peer->pid) : 0;
}

static void identify_user(int fd, struct peer *peer)
{
	static _Atomic unsigned long serial;
	struct ucred credentials = { .uid = (uid_t)-1 };
	socklen_t len = sizeof(credentials);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &len);
	peer->pid = credentials.pid;
	peer->uid = credentials.uid;
	peer->gid = credentials.gid;
	snprintf(peer->scope, sizeof(peer->scope), "uid:%u", peer->uid);
	snprintf(peer->source, sizeof(peer->source), "%s", peer->scope);
	if (peer->pid)
		snprintf(peer->sender, sizeof(peer->sender), "pid:%d", peer->pid);
	else
		snprintf(peer->sender, sizeof(peer->sender), "connection:%lu", ++serial);
}

void peer_identify(int fd, struct peer *peer)
{
	*peer = (struct peer){ .address.len = sizeof(peer->address.local) };
	getpeername(fd, &peer->address.any, &peer->address.len);
	if (peer->address.any.sa_family != AF_INET && peer->address.any.sa_family != AF_INET6) {
		identify_user(fd, peer);
		return;
	}
	snprintf(peer->scope, sizeof(peer->scope), "tcp");
	snprintf(peer->source, sizeof(peer->source), "%.48s", address_host(&peer->address).text);
	snprintf(peer->sender, sizeof(peer->sender), "tcp:%.48s", peer->source);
}

char *peer_open_origin(const struct peer *peer, const struct listen_config *config,
		       struct intake *intake, struct origin *origin)
{
	const char *source = config->name ? config->name : peer->source;
	char *names = must_format("%s%c%s%c%s", source, 0, peer->scope, 0, peer->program);

	origin->name_scope = names + strlen(source) + 1;
	origin->program = *peer->program ? origin->name_scope + strlen(peer->scope) + 1 : NULL;
	origin->default_pid = peer->pid ? peer->pid : ID_ABSENT;
	origin->clock = config->clock;
	origin->user = address_is_unix(&peer->address) ? peer->uid : (uid_t)-1;
	origin->scripts =
		(struct script_access){ peer->has_our_root ? origin->user : SCRIPT_ID_NONE,
					peer->gid, ORIGIN_SCRIPTS_AT_ARRIVAL };
	origin->started_ns = peer->started_ns;
	intake_adopt(intake, origin, names);
	origin_open(origin, peer->sender);
	return names;
}
