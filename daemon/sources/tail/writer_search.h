/* daemon/sources/tail/writer_search.h: finds the process that writes a log, so that the log and
 * what the process sends on a socket become one process in the trace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct log_writer {
	pid_t pid;            /* as we see it; 0 if not found */
	pid_t own_pid;        /* as it sees itself */
	uint64_t start_ticks; /* tells it from a later process of the same pid */
	uint64_t certain;     /* its descriptors were seen */
};

struct log_writer log_writer_find(int fd, const char *path);
/* Whether any process that we can see might be writing it. */
bool log_may_have_writer(int fd, const char *path);
bool log_writer_is_alive(struct log_writer writer);
/* Frees what this thread remembers of its searches. */
void log_writer_search_free(void);
