/* daemon/sources/tail/folder.h: follows the files of the patterns that have one directory part, on
 * a worker of their own. So a folder that hangs stops no other.
 *
 * The work is done in short rounds. During one, the file table and the discovery belong to the
 * worker, and in between to the loop. All functions here are for the loop. */
#pragma once

#include "daemon/sources/tail/discovery.h"

struct folder {
	struct list link;                         /* for the owner */
	void (*on_change)(struct folder *folder); /* a round has ended, or one is needed */
	void (*on_closed)(struct folder *folder); /* called just before it is freed */
	void *owner;

	char *dir; /* NULL for the folder of source offsets that no pattern matches */
	struct config *config, *next_config;
	struct file_context context;
	struct file_table table;
	struct discovery discovery;

	/* What the next round must do. */
	bool wants_search, wants_poll, wants_events, must_configure, adopts_offsets;
	bool owes_idle_logs; /* it must report which idle logs still exist, for pruning */

	/* As of the latest round. */
	size_t file_count, awake_count;
	char *error; /* NULL unless a directory could not be searched */
	bool has_work;
	bool has_disowned; /* it has released files to another folder; the owner clears this */
	bool idle_logs_full;
	uint64_t next_search_ms, active_until_ms;

	struct worker *worker;
	struct round {
		struct task task;
		bool is_running, is_backlog;
		bool configures, searches, polls, reports_idle_logs;
		struct map wanted_keys;
		struct config *old_config; /* files use it until the round has run */
		bool has_searched, has_activity, has_disowned;
	} round;
	uint64_t seen_call_count, seen_call_ms;
	bool is_hung;
	bool has_read; /* since the latest search; the worker's */
	bool is_closing;
	struct task closing;
	uv_loop_t *loop;
	uv_poll_t inotify;
};

struct folder *folder_new(uv_loop_t *loop, struct registry *registry, struct file_quotas *quotas,
			  const char *dir);
/* Takes effect with the next round. */
void folder_configure(struct folder *folder, struct config *config);
/* Claims the unclaimed source offsets that match its patterns, if `adopts_offsets` is set and no
 * round is running. */
void folder_adopt_offsets(struct folder *folder);
/* Starts a round if there is something to do, and none is running. */
void folder_run(struct folder *folder);
/* Whether it has yet to read something that was found, or that it was asked to look for. */
bool folder_has_backlog(const struct folder *folder);
/* Whether its worker has made no progress for a while. A change is logged. */
bool folder_is_hung(struct folder *folder);
/* `on_closed` is called later, unless the worker hangs. */
void folder_close(struct folder *folder);
