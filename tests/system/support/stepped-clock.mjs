// A wall clock that a test can step, for one program. The host's own clock is left alone.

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

static long offset_seconds(void)
{
	char text[32] = "";
	int saved = errno, fd = open(getenv("STEPPED_CLOCK"), O_RDONLY | O_CLOEXEC);
	long seconds = read(fd, text, sizeof(text) - 1) > 0 ? atol(text) : 0;

	close(fd);
	errno = saved;
	return seconds;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = syscall(SYS_clock_gettime, clock, now);

	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
		now->tv_sec += offset_seconds();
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
 * A command that is run through `wrapper`, or with `env`, sees the wall clock as `step` has moved
 * it. The monotonic clock and the times of files stay real.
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
  let offsetSeconds = 0;
  return {
    env,
    wrapper: ['env', ...Object.entries(env).map(([name, value]) => `${name}=${value}`)],
    /** Moves the clock by whole seconds: back if they are negative. */
    step(seconds) {
      offsetSeconds += seconds;
      fs.writeFileSync(`${file}.new`, String(offsetSeconds));
      fs.renameSync(`${file}.new`, file);
    },
    /** As Date.now(), on this clock. */
    now: () => Date.now() + offsetSeconds * 1000,
  };
}
