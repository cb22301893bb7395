/* daemon/sources/tail/file_table.h: the files that one worker follows, by inode and by name.
 * Descriptors and readers are limited: a file that has changed takes them from the file that has
 * been idle longest. */
#pragma once

#include "daemon/sources/sender_limits.h"
#include "daemon/sources/tail/quota.h"
#include "daemon/sources/tail/tailed_file.h"

struct file_quotas {
	struct quota files, open, awake;
};

/* What a search of the patterns knows of the idle logs. */
struct idle_search {
	struct source_offsets copy;
	bool has_copy, notes_seen;
	struct map seen;
};

struct file_table {
	struct file_context *context;
	struct quota_share file_share, open_share, awake_share;
	bool has_patterns;
	struct list files[FILE_STATE_COUNT];
	size_t counts[FILE_STATE_COUNT];
	struct map file_of_key, files_of_stem;
	struct log_limit log;

	uint64_t search;                 /* the number of the latest search */
	bool has_refused;                /* a file found no room since the latest search began */
	bool idle_logs_full;             /* deleted idle logs should be pruned */
	struct idle_search *idle_search; /* NULL unless a search is under way */
};

void file_table_init(struct file_table *table, struct file_context *context,
		     struct file_quotas *quotas, bool has_patterns);
/* Releases its files. Their source offsets stay. */
void file_table_free(struct file_table *table);
/* For the loop, while the worker is not using the table: claims a stored source offset, and makes
 * an absent file of it. */
void file_table_adopt(struct file_table *table, const struct tail_offset *resume_at,
		      const char *path);
/* After the quotas may have been configured. */
void file_table_update_quotas(struct file_table *table);

/* Whether some file waits for a turn. */
bool file_table_has_work(const struct file_table *table);
/* Absent files are not counted. */
size_t file_table_count(const struct file_table *table);
size_t file_table_awake_count(const struct file_table *table);
/* The file that has been in that state longest, or NULL. */
struct tailed_file *file_table_first(const struct file_table *table, enum file_state state);
struct tailed_file *file_table_find_key(const struct file_table *table, uint64_t key);
struct tailed_file *file_table_find(const struct file_table *table, const struct stat *status);
/* The file that was last seen at `path` and matched there, or NULL. Absent files are skipped. */
struct tailed_file *file_table_find_path(const struct file_table *table, const char *path);
/* The first of the files whose matched path is `stem` and an extension. See `next_of_stem`. */
struct tailed_file *file_table_find_stem(const struct file_table *table, struct str stem);

/* Finds or adds the file at `path`, and queues it if it has changed. It was at `matched_path` when
 * `config` matched it. Returns NULL if it is an idle log that has not changed, there is no room, or
 * another worker follows it. */
struct tailed_file *file_table_see(struct file_table *table, const struct tail_config *config,
				   const char *path, const char *matched_path,
				   const struct stat *status);
/* Asks for a turn for a file that is not absent. */
void file_table_queue(struct file_table *table, struct tailed_file *file);
/* Moves the file to the end of the list for `state`. It loses its reader or descriptor if files in
 * that state have none. */
void file_table_move(struct file_table *table, struct tailed_file *file, enum file_state state);
/* Opens queued files as far as there are descriptors, and wakes a few. */
void file_table_admit(struct file_table *table);

/* Makes the file absent and removes its stored source offset. It stays in the table for a while, so
 * that its copies are recognised. */
void file_table_forget(struct file_table *table, struct tailed_file *file);
/* Removes the stored source offset of an absent file, which keeps its own copy. */
void file_table_forget_key(struct file_table *table, struct tailed_file *file);
/* Gives an absent file the device number that it was found on. Returns 0, or -EBUSY if a file with
 * that device and inode is followed already. */
int file_table_change_device(struct file_table *table, struct tailed_file *file,
			     const struct stat *status);
/* Removes it, but leaves its source offset for another worker. */
void file_table_release(struct file_table *table, struct tailed_file *file);
void file_table_remove(struct file_table *table, struct tailed_file *file);
/* Logs and counts that the rest of the file was not read because it was `fate`. */
void file_table_report_loss(struct file_table *table, struct tailed_file *file, const char *fate);
