/* daemon/sources/socket/peer.h: who is at the other end of a socket. */
#pragma once

#include <sys/types.h>

#include "daemon/net/address.h"

struct peer {
	struct address address;
	pid_t pid; /* on a Unix socket; 0 if it is hidden from us */
	uid_t uid;
	char program[16]; /* empty if unknown */
	char sender[64];  /* the same for all its connections */
	char scope[24];   /* whose names for senders it shares */
	char source[64];
};

/* `serial` tells this connection from all others. */
void peer_identify(int fd, unsigned long serial, struct peer *peer);
