/* daemon/sources/tail/discovery.h: keeps the file table in step with the disk, by searching the
 * patterns and by the kernel's events. An event costs the same however many files there are. */
#pragma once

#include "daemon/sources/tail/file_table.h"
#include "daemon/sources/tail/log_finder.h"

struct discovery {
	struct file_table *table;
	struct log_finder finder;
	struct map missed;    /* paths of new logs that were gone when we looked */
	size_t matched_count; /* by the latest search */
};

void discovery_init(struct discovery *discovery, struct file_table *table);
void discovery_close(struct discovery *discovery);
/* After the intake's configuration has changed. */
void discovery_configure(struct discovery *discovery);
void discovery_search(struct discovery *discovery);
/* Returns false if events were lost, so that only a search can tell what has happened. */
bool discovery_read_events(struct discovery *discovery);
