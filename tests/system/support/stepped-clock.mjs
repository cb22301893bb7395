// Clocks that a test can step, for one program. The host's own clocks are left alone.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { scratchDir } from './paths.mjs';

const SOURCE = `
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The file has the offset of the wall clock, and then that of the monotonic clocks. */
static long offset_seconds(int is_wall)
{
	char text[64] = "", *rest;
	int saved = errno, fd = open(getenv("STEPPED_CLOCK"), O_RDONLY | O_CLOEXEC);
	long wall = strtol(read(fd, text, sizeof(text) - 1) > 0 ? text : "", &rest, 10);

	close(fd);
	errno = saved;
	return is_wall ? wall : atol(rest);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = syscall(SYS_clock_gettime, clock, now);

	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
		now->tv_sec += offset_seconds(1);
	if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_BOOTTIME)
		now->tv_sec += offset_seconds(0);
	return result;
}

int gettimeofday(struct timeval *out, void *zone)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	*out = (struct timeval){ now.tv_sec, now.tv_nsec / 1000 };
	return 0;
}

time_t time(time_t *out)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return out ? *out = now.tv_sec : now.tv_sec;
}
`;

let library;

/**
 * A command that is run through `wrapper`, or with `env`, sees the clocks as `step` and `skip` have
 * moved them. The times of files stay real.
 */
export function steppedClock() {
  if (!library) {
    library = path.join(scratchDir(), 'stepped-clock.so');
    execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], { input: SOURCE });
  }
  const file = path.join(scratchDir(), 'offset');
  const env = {
    LD_PRELOAD: library,
    STEPPED_CLOCK: file,
    ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:verify_asan_link_order=0`,
  };
  let [offsetSeconds, skippedSeconds] = [0, 0];
  function move(wall, monotonic) {
    offsetSeconds += wall;
    skippedSeconds += monotonic;
    fs.writeFileSync(`${file}.new`, `${offsetSeconds} ${skippedSeconds}`);
    fs.renameSync(`${file}.new`, file);
  }
  return {
    env,
    wrapper: ['env', ...Object.entries(env).map(([name, value]) => `${name}=${value}`)],
    /** Sets the wall clock alone, by whole seconds: back if they are negative. */
    step: (seconds) => move(seconds, 0),
    /** Lets whole seconds pass at once, on all clocks. A sleeping program notices when it wakes. */
    skip: (seconds) => move(seconds, seconds),
    /** As Date.now(), on this clock. */
    now: () => Date.now() + offsetSeconds * 1000,
  };
}
