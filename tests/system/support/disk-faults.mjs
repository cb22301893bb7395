// Disks that fail, as one program sees them: a preloaded library makes its calls fail on demand.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { scratchDir } from './paths.mjs';

const SOURCE = `
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_on(const char *fault)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", getenv("DISK_FAULTS"), fault);
	return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

static int fail(int cause)
{
	errno = cause;
	return -1;
}

static int is_named(int fd, const char *part)
{
	char link[32], path[4096] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, part);
}

static int refuses(int fd)
{
	return is_on("direct") && fcntl(fd, F_GETFL) & O_DIRECT;
}

int fdatasync(int fd)
{
	if (is_on("drop") && is_named(fd, ".segment") && ftruncate(fd, 0) == 0)
		return fail(EIO);
	return is_on("sync") ? fail(EIO) : syscall(SYS_fdatasync, fd);
}

int fsync(int fd)
{
	return is_on("sync") ? fail(EIO) : syscall(SYS_fsync, fd);
}

ssize_t pwrite(int fd, const void *data, size_t len, off_t offset)
{
	if (is_on("scratch") && is_named(fd, ".traced-scratch"))
		return fail(EIO);
	return refuses(fd) ? fail(EINVAL) : syscall(SYS_pwrite64, fd, data, len, offset);
}

void *mmap(void *at, size_t len, int access, int flags, int fd, off_t offset)
{
	if (len >= 1 << 20 && gettid() != getpid() && is_on("memory"))
		return (void *)(long)fail(ENOMEM);
	return (void *)syscall(SYS_mmap, at, len, access, flags, fd, offset);
}

ssize_t pread(int fd, void *data, size_t len, off_t offset)
{
	return refuses(fd) ? fail(EINVAL) : syscall(SYS_pread64, fd, data, len, offset);
}
`;

let library;

/**
 * The faults, each of which lasts from `on` to `off`:
 *   sync     every sync fails
 *   drop     a segment's sync fails, and what was written is gone
 *   direct   O_DIRECT is accepted, and then each read and write is refused
 *   scratch  writes to scratch files fail
 *   memory   threads other than the first get no large buffers
 */
export function diskFaults(...initial) {
  if (!library) {
    library = path.join(scratchDir(), 'disk-faults.so');
    execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], { input: SOURCE });
  }
  const dir = scratchDir();
  const faults = {
    env: { LD_PRELOAD: library, DISK_FAULTS: dir },
    on: (fault) => fs.writeFileSync(path.join(dir, fault), ''),
    off: (fault) => fs.rmSync(path.join(dir, fault)),
  };
  initial.forEach(faults.on);
  return faults;
}
