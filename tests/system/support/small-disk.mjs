// A file system that can be filled: a tmpfs in a mount namespace of its own.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { scratchDir } from './paths.mjs';
import { Child, until } from './process.mjs';

const UNSHARE = ['--map-root-user', '--mount'];
const isAllowed = () =>
  spawnSync('unshare', [...UNSHARE, 'mount', '-t', 'tmpfs', 'tmpfs', os.tmpdir()]).status === 0;

/** The options of a test that needs one. */
export const needsSmallDisk = {
  skip:
    process.env.CI !== 'true' &&
    !isAllowed() &&
    'needs user namespaces: allow `unshare -rm`, as with sysctl kernel.unprivileged_userns_clone=1',
};

/** A process that runs through `wrapper` has it at `dir`. This one has it at `outside(dir)`. */
export async function smallDisk(t, sizeMiB) {
  const dir = scratchDir();
  const script = `mount -t tmpfs -o size=${sizeMiB}m tmpfs "$0" && echo mounted >&2 && exec cat`;
  const holder = new Child('unshare', [...UNSHARE, 'sh', '-c', script, dir]);
  t.after(() => holder.kill());
  await until(
    () => holder.stderr,
    () => 'a tmpfs',
  );
  assert.equal(holder.stderr, 'mounted\n');

  const { pid } = holder.process;
  const outside = (file) => `/proc/${pid}/root${file}`;
  const ballast = outside(path.join(dir, 'ballast'));
  return {
    dir,
    outside,
    wrapper: ['nsenter', `--target=${pid}`, '--user', '--mount', '--preserve-credentials'],
    fill() {
      const tooMuch = Buffer.alloc((sizeMiB + 1) << 20);
      assert.throws(() => fs.writeFileSync(ballast, tooMuch), { code: 'ENOSPC' });
    },
    free: () => fs.rmSync(ballast),
  };
}
