// Directories that hang, as on a lost NFS server: a FUSE file system that nobody serves.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { scratchDir } from './paths.mjs';
import { Child, until } from './process.mjs';

/** The options of a test that needs one. */
export const needsHungDisk = {
  skip:
    process.env.CI !== 'true' &&
    !(process.getuid() === 0 && fs.existsSync('/dev/fuse')) &&
    'needs root and /dev/fuse',
};

async function started(t, command, args) {
  const child = new Child(command, args);
  t.after(() => child.kill());
  await until(
    () => child.stderr,
    () => args.join(' '),
  );
  assert.equal(child.stderr, 'ready\n');
  return child;
}

/**
 * A process that runs through `wrapper` finds that every path below `dir` hangs after `hang`. This
 * process still sees the files. The working directory of the other is the root.
 */
export async function hangingDisk(t) {
  const ready = 'echo ready >&2 && read -r _';
  const holder = await started(t, 'unshare', ['--mount', 'sh', '-c', ready]);
  const wrapper = ['nsenter', `--target=${holder.process.pid}`, '--mount'];
  const dir = scratchDir();
  const mount = 'mount -inc -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$0"';
  const script = `exec 3<>/dev/fuse && ${mount} && ${ready}; exec 3>&-; umount -ilnc "$0"`;
  return {
    dir,
    wrapper,
    /** Resolves to a function that ends the hang. Calls that were waiting then fail. */
    async hang() {
      const server = await started(t, wrapper[0], [...wrapper.slice(1), 'sh', '-c', script, dir]);
      return async () => {
        server.process.stdin.end();
        assert.equal((await server.ended).status, 0, server.stderr);
      };
    },
  };
}
