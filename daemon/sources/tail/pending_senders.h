/* daemon/sources/tail/pending_senders.h: socket senders that have named a log as theirs before any
 * worker had found it. The log gets that sender when it is found. For the loop. */
#pragma once

#include <sys/types.h>

#include "daemon/sources/process.h"

/* One more replaces the oldest of the same user, or else the oldest of all. */
#define PENDING_SENDERS_MAX 128
/* After that the entry is ignored, since another log may have the inode by then. */
#define PENDING_SENDER_MS 30000

/* A zeroed one is empty. */
struct pending_senders {
	struct pending_sender {
		uint64_t inode, added_ms;
		uid_t user;
		char sender[PROCESS_SENDER_BYTES];
	} * items; /* oldest first */
	size_t count, capacity;
};

void pending_senders_add(struct pending_senders *pending, uint64_t inode, uid_t user,
			 const char *sender, uint64_t now_ms);
/* Removes the entry for the log that has this inode and owner, and copies its sender. False if
 * there is none. */
bool pending_senders_take(struct pending_senders *pending, uint64_t inode, uid_t owner,
			  uint64_t now_ms, char sender[PROCESS_SENDER_BYTES]);
void pending_senders_free(struct pending_senders *pending);
