/* daemon/outputs/nats/outbox_upgrade.h: converts the outbox files of state version 2 to queue
 * files.
 *
 * An outbox file is spool blocks, each of which has a batch as its metadata. */
#pragma once

/* It blocks on the disk. Returns 0 or a negative errno. */
int outbox_upgrade(const char *state_dir);
