/* daemon/sources/tail/registry.h: which worker follows which file, and how far each was read.
 *
 * A worker claims a file before it reads it or stores its source offset. So a file is read once,
 * even if it has names in two folders or moves from one to another. The registry belongs to the
 * loop; workers reach it through loop calls. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/sources/tail/loop_calls.h"
#include "daemon/sources/tail/pending_senders.h"
#include "daemon/sources/tail/tail_offset.h"

struct registry {
	struct intake *intake;
	struct loop_calls calls;
	struct map claim_of_key;
	struct pending_senders pending_senders;
	bool has_released;                     /* a file that another worker wants was released */
	struct list streams;                   /* see log_stream.h */
	uint64_t punched_bytes, deleted_files; /* see reclaimer.h */
	/* See idle_logs.h. */
	bool is_pruning;
	struct map idle_logs_kept;
};

/* One for each worker. Only the loop changes it. */
struct registry_client {
	struct registry *registry;
	struct map wanted_keys; /* keys of its files that other workers want */
	bool waits_for_file;    /* it has found one that another worker has */
	uint64_t call_count;    /* grows during a long round, but not a hung one */
};

/* A worker's exclusive right to read one file; a member of struct tailed_file. After `client` is
 * set, only the loop uses the rest. */
struct claim {
	struct registry_client *client;
	bool is_wanted;
	bool is_joined; /* a socket has `sender` too */
	uid_t owner;
	uint64_t inode;
	char sender[sizeof(((struct tail_offset *)0)->sender)];
};

/* For the loop. */

void registry_init(struct registry *registry, uv_loop_t *loop, struct intake *intake);
/* Workers' calls do nothing from now on, and their claims fail. */
void registry_close(struct registry *registry);
/* Finds the next source offset that nobody has claimed. `index` starts at 0. `path` is valid until
 * a source offset changes. */
bool registry_next_unclaimed(const struct registry *registry, size_t *index,
			     struct tail_offset *resume_at, struct str *path);
void registry_claim_on_loop(struct claim *claim, uint64_t key);
void registry_store_on_loop(struct claim *claim, const struct tail_offset *resume_at,
			    const char *path);
/* For a socket that says it writes a log: see `sender_of_log` in struct read_context. */
const char *registry_join_log(struct registry *registry, uint64_t inode, uid_t user,
			      const char *sender);
/* Unless /proc has identified the file's writer, gives it the sender of the socket that named it.
 */
void registry_join_socket(struct claim *claim, struct tail_offset *resume_at);

/* For a worker. */

/* Appends the stored source offset, if there is one. Returns 0, or -EBUSY if another worker has
 * the file; if `asks`, that one is asked to release it. */
int registry_claim(struct claim *claim, uint64_t key, bool asks, struct buffer *stored);
/* If `forgets`, the stored source offset is removed too. */
void registry_release(struct claim *claim, uint64_t key, bool forgets);
void registry_store(struct claim *claim, const struct tail_offset *resume_at, const char *path);
/* Stores it only if the file has a stored source offset already. */
void registry_update(struct claim *claim, const struct tail_offset *resume_at, const char *path);
/* Makes a file known to registry_join_log(), even if it has no source offset yet. Calls
 * registry_join_socket(). */
void registry_set_sender(struct claim *claim, struct tail_offset *resume_at, uid_t owner);
/* Adds the source offsets of the main isolates' logs in `dir` that have that pid. */
void registry_find_main_logs(struct registry *registry, struct str dir, int64_t pid,
			     struct source_offsets *found);
/* Counts a log of `source` as lost. */
void registry_count_loss(struct registry *registry, const char *source);
