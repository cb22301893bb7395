// A real ext4 in a file, mounted in a namespace of its own, whose power can be cut.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { scratchDir } from './paths.mjs';
import { Child, until } from './process.mjs';

/** The options of a test that needs one. */
export const needsLoopDisk = {
  skip:
    process.env.CI !== 'true' &&
    !(process.getuid() === 0 && fs.existsSync('/dev/loop-control')) &&
    'needs root and loop devices',
};

/** A process that runs through `wrapper` has it at `dir`. This one has it at `outside(dir)`. */
async function mounted(t, image, dir) {
  // The journal is then committed only by a sync.
  const script = 'mount -o loop,commit=600 "$0" "$1" && echo mounted >&2 && exec cat';
  const holder = new Child('unshare', ['--mount', 'sh', '-c', script, image, dir]);
  t.after(() => holder.kill());
  await until(
    () => holder.stderr,
    () => 'an ext4',
  );
  assert.equal(holder.stderr, 'mounted\n');

  const { pid } = holder.process;
  return {
    dir,
    outside: (file) => `/proc/${pid}/root${file}`,
    wrapper: ['nsenter', `--target=${pid}`, '--mount'],
    /**
     * Resolves to the disk as it is found after the cut: with what has reached the device, and
     * nothing that the kernel still held. Stop all writers first.
     */
    cutPower() {
      const copy = path.join(scratchDir(), 'image');
      execFileSync('cp', ['--sparse=always', image, copy]);
      return mounted(t, copy, dir);
    },
  };
}

export function loopDisk(t, sizeMiB, inodes = 2048) {
  const image = path.join(scratchDir(), 'image');
  execFileSync('/sbin/mkfs.ext4', ['-q', '-b', '4096', '-N', `${inodes}`, image, `${sizeMiB}M`]);
  return mounted(t, image, scratchDir());
}

/** Has `daemon`, which writes to `disk`, show its files to this process. */
export const seenFromOutside = (daemon, disk) =>
  Object.assign(daemon, { out: disk.outside(daemon.out) });
