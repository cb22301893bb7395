/* daemon/viewers/peer_user.h: which local user is at the other end of a loopback connection. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `fd` is an accepted IPv4 socket. False if no process of this host holds the other end. */
bool peer_user_find(int fd, uid_t *user);
/* Whether it is this process's user, the one who became that user by sudo or su, or root. */
bool peer_user_is_trusted(uid_t user);
