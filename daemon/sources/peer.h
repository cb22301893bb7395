/* daemon/sources/peer.h: who is at the other end of a socket. */
#pragma once

#include <sys/types.h>

#include "daemon/intake/intake.h"

struct peer {
	struct address address;
	pid_t pid; /* on a Unix socket; 0 if it is hidden from us */
	uid_t uid;
	gid_t gid;
	bool has_our_root;  /* so its paths name our files */
	int64_t started_ns; /* 0 if unknown */
	char program[16];   /* empty if unknown */
	char sender[64];    /* the same for all its connections */
	char scope[24];     /* peers with one scope share the names that senders give themselves */
	char source[64];
};

/* Fills in what the socket itself tells. Any thread may call it. */
void peer_identify(int fd, struct peer *peer);
/* Adds the program, the service and the exact sender of a peer that has a pid. It reads /proc, and
 * only one thread may call it. */
void peer_look_up_process(int fd, struct peer *peer);
/* Opens the origin of a connection from the peer. Returns the strings that it points into, to be
 * freed after it. */
char *peer_open_origin(const struct peer *peer, const struct listen_config *config,
		       struct intake *intake, struct origin *origin);
