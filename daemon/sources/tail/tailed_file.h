/* daemon/sources/tail/tailed_file.h: follows one file, through renames, truncation and reruns.
 *
 * It is awake while it has a descriptor and a reader. Asleep it is only its mark,
 * and a reader that needs earlier lines gets them again when it wakes. */
#pragma once

#include "daemon/sources/tail/reclaimer.h"

struct tailed_file {
	struct intake *intake;
	struct reclaimer *reclaimer;
	const struct tail_config *config;
	char *path;
	char *matched_path; /* where a pattern last matched it; it is stored with the mark */
	struct tail_mark mark;
	int64_t seen_size, seen_change_ns; /* when it was last read to its end */
	bool matched;                      /* by the latest search */
	int reported_error;

	struct awake_file *awake; /* NULL while asleep */
};

/* Goes on from the stored mark, if there is one. */
struct tailed_file *tailed_file_new(struct reclaimer *reclaimer, const struct tail_config *config,
				    const char *path, const struct stat *status);
/* Unless `forget`, the mark stays for the next process. */
void tailed_file_free(struct tailed_file *file, bool forget);

static inline uint64_t tailed_file_key(const struct tailed_file *file)
{
	return tail_mark_key(file->mark.device, file->mark.inode);
}

/* To a path that a pattern matches. */
void tailed_file_rename(struct tailed_file *file, const char *path);
/* Whether it is still at its path. */
bool tailed_file_exists(const struct tailed_file *file);
bool tailed_file_has_changed(const struct tailed_file *file, const struct stat *status);
/* Returns 0 or a negative errno. */
int tailed_file_wake(struct tailed_file *file);
void tailed_file_sleep(struct tailed_file *file);

enum tail_progress {
	TAIL_READ,    /* a chunk; there may be more */
	TAIL_WAITING, /* at the end, for now */
	TAIL_DORMANT, /* at the end, and nobody seems to be writing */
	TAIL_DELETED,
};

/* For a file that is awake, while the intake has room. */
enum tail_progress tailed_file_read(struct tailed_file *file);
