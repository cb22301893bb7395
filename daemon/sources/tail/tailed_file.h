/* daemon/sources/tail/tailed_file.h: passes one file's bytes to the intake, and keeps its source
 * offset.
 *
 * A file is awake while it has a reader. A sleeping file has only its source offset and perhaps a
 * descriptor. When it wakes, earlier lines are read again if the reader needs them. All of this
 * runs on a worker. */
#pragma once

#include "daemon/sources/tail/reclaimer.h"

#define TAIL_PUNCH_EVERY_BYTES (16 * MiB)
#define TAIL_UNKNOWN_OWNER ((uid_t)-1)

/* What the files of one worker share. */
struct file_context {
	struct registry_client client;
	struct reclaimer reclaimer;
	char *state_dir;
	struct chunk *chunk; /* NULL until a file is read */
	bool is_intake_full;
};

enum file_state {
	FILE_READY,       /* awake, and may have more to read */
	FILE_POLLED,      /* awake, and read to its end */
	FILE_QUEUED_OPEN, /* changed, and waits for a reader */
	FILE_QUEUED,      /* changed, and waits for a descriptor */
	FILE_IDLE_OPEN,   /* its descriptor follows it if it is renamed or deleted */
	FILE_IDLE,
	FILE_ABSENT, /* not found, or no longer configured */
	FILE_STATE_COUNT,
};

struct tailed_file {
	struct file_context *context;
	struct claim claim;
	const struct tail_config *config; /* may be NULL while absent */
	char *path;
	char *matched_path; /* where a pattern last matched it; stored with the offset */
	struct tail_offset resume_at;
	int fd; /* or -1 */
	uid_t owner;
	int reported_error;
	int64_t seen_size, seen_change_ns; /* when it was last read to its end */
	int64_t largest_size;              /* the largest size seen since then */
	int64_t checked_change_ns;         /* when it was last checked for truncation */
	uint64_t turn_bytes;               /* read since it woke */
	bool matched;                      /* a pattern matches `path` */
	bool has_unread;                   /* it is known to have more than was read */
	bool is_truncated;                 /* and nothing has been written to it since */
	bool was_copied;                   /* a file named like a copy of it has been written */
	bool is_finished;                  /* read to its end after its writer had gone */
	bool is_dormant;                   /* it needs no turn until it changes */
	bool is_unlinked;                  /* it was deleted, rather than replaced */
	bool is_forgotten;                 /* it has neither a claim nor a stored source offset */

	struct awake_file *awake; /* NULL while asleep */

	/* For the file table. */
	enum file_state state;
	struct list link;
	struct tailed_file *next_of_stem;
	uint64_t search; /* the number of the latest search that found it */
};

struct tailed_file *tailed_file_new(struct file_context *context,
				    const struct tail_offset *resume_at, struct str path);
/* The stored source offset stays for the next process. */
void tailed_file_free(struct tailed_file *file);
/* Releases its claim too. */
void tailed_file_forget_offset(struct tailed_file *file);

static inline uint64_t tailed_file_key(const struct tailed_file *file)
{
	return tail_offset_key(file->resume_at.device, file->resume_at.inode);
}

void tailed_file_rename(struct tailed_file *file, const char *path, const char *matched_path);
/* Its file system has another device number now. Stores the source offset under the new key,
 * which must have been claimed. */
void tailed_file_change_device(struct tailed_file *file, uint64_t device);
bool tailed_file_has_changed(const struct tailed_file *file, const struct stat *status);
/* Takes note of a new status. Returns whether the file needs a turn. */
bool tailed_file_see(struct tailed_file *file, const struct stat *status);
/* Whether it still has the bytes that were read. */
bool tailed_file_is_intact(const struct tailed_file *file, int fd, const struct stat *status);
void tailed_file_count_loss(const struct tailed_file *file);

/* For a file that has a descriptor. */
void tailed_file_wake(struct tailed_file *file);
void tailed_file_sleep(struct tailed_file *file);
void tailed_file_close(struct tailed_file *file);

/* Sets and stores the source offset of this file. */
void tailed_file_resume(struct tailed_file *file, const struct tail_offset *resume_at);
/* Continues reading in `copy` at `resume_at`, which is the original's source offset or an earlier
 * one. */
void tailed_file_continue(struct tailed_file *copy, const struct tailed_file *original,
			  const struct tail_offset *resume_at);
/* Drops the unfinished line, because the copy is read from the start of that line. */
void tailed_file_leave_rest_to_copy(struct tailed_file *file);

enum tail_progress {
	TAIL_READ,    /* a chunk; there may be more */
	TAIL_WAITING, /* at the end, for now */
	TAIL_DORMANT, /* at the end, and nobody seems to be writing */
	TAIL_DELETED, /* and read to its end */
};

/* The rest are for a file that is awake, while the intake has room. */

/* Whether its unread bytes may already have been read from another file. */
bool tailed_file_may_be_copy(const struct tailed_file *file);
/* Once a truncated file has content again, reads it from the start, or continues after the hole. */
void tailed_file_follow_truncation(struct tailed_file *file, const struct stat *status);
/* If `is_crowded`, an owned log of any format is deleted once it is dormant. */
enum tail_progress tailed_file_read(struct tailed_file *file, const struct stat *status,
				    bool is_crowded);
/* Counts a line that was cut short, and emits what the reader held back. */
void tailed_file_finish(struct tailed_file *file);
