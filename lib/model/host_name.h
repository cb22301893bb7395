/* lib/model/host_name.h: how a collector's Chrome JSON or NDJSON file tells the processes of hosts.
 *
 * It shows one as "web-1: api", or as "web-1: api (pid 1)" under a spare pid. Hosts share pids, so
 * which of them gets a spare one changes from file to file. */
#pragma once

#include "lib/model/track_table.h"

/* An arg of the `process_name` event. */
#define SAVED_HOST_KEY "traced_host"
/* An arg of the `sender` event, whose name is then the sender's own: the pid that it gave. */
#define SAVED_PID_KEY "traced_pid"

/* Whether the file has that arg for a process. */
static inline bool process_saves_pid(const struct track_table *track_table, uint32_t process)
{
	struct identity id = catalog_process(track_table->catalog, process);

	return track_table->processes[process].host && !id.text && id.number != ID_ABSENT;
}

static inline struct str name_without_pid(struct str shown)
{
	const char *suffix = memmem(shown.data, shown.len, " (pid ", strlen(" (pid "));

	return suffix && str_ends_with(shown, ")") ? str_between(shown.data, suffix) : shown;
}

/* Gives "api" for "web-1: api" and "web-1". */
static inline struct str name_without_host(struct str shown, struct str host)
{
	return host.len && shown.len > host.len && !memcmp(shown.data, host.data, host.len) &&
			       str_starts_with(str_after(shown, host.len), ": ")
		       ? str_after(shown, host.len + strlen(": "))
		       : shown;
}
