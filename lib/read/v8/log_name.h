/* lib/read/v8/log_name.h: what the name `isolate-0xADDRESS-PID-v8.log` tells of a log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct v8_log_name {
	int64_t pid;     /* 0 if the name has none */
	char worker[24]; /* the isolate's address, unless it is the process's main one */
};

/* It looks at the other logs in the directory to tell a worker from the main isolate. */
struct v8_log_name v8_log_name(const char *path);
