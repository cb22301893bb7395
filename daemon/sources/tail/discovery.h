/* daemon/sources/tail/discovery.h: keeps the file table up to date, by searching the patterns and
 * reading inotify events. An event costs the same however many files there are. */
#pragma once

#include "daemon/sources/tail/file_table.h"
#include "daemon/sources/tail/log_finder.h"

struct discovery {
	struct file_table *table;
	const char *dir; /* the directory part of its patterns; NULL if it has none */
	const struct config *config;
	struct log_finder finder;
	struct map missed;    /* paths of new logs that were gone when we looked */
	size_t matched_count; /* by the latest search */
	char *error;          /* why the latest search was incomplete, or NULL */
};

/* The first entry whose pattern matches, or NULL. Later entries do not apply to the file. */
const struct tail_config *tail_entry_for(const struct config *config, const char *path);
/* Whether `dir` is the directory part of the entry's pattern. */
bool tail_entry_is_in(const struct tail_config *entry, const char *dir);

/* The only one of these that does not block on the disk. */
void discovery_init(struct discovery *discovery, struct file_table *table, const char *dir);
void discovery_close(struct discovery *discovery);
/* Returns whether it has released files that `config` gives to another folder. */
bool discovery_configure(struct discovery *discovery, const struct config *config);
/* Releases each file in `keys` that its own patterns no longer match, for the worker that wants
 * it. */
void discovery_release_wanted(struct discovery *discovery, const struct map *keys);
void discovery_search(struct discovery *discovery, bool reports_idle_logs);
/* Returns false if events were lost, so that only a search can tell what has happened. */
bool discovery_read_events(struct discovery *discovery);
