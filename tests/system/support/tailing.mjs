// A directory of logs for daemons that can be asked for their status.

import fs from 'node:fs';
import path from 'node:path';
import { completed, startObserved } from './observed.mjs';
import { scratchDir } from './paths.mjs';

/** Each daemon that `start` gives tails it, and has the same state. `entry` adds to the tail's. */
export function watchedDir(t, glob = '*.log', { entry, ...settings } = {}) {
  const dir = path.join(scratchDir(), 'logs');
  fs.mkdirSync(dir);
  const tail = [{ path: path.join(dir, glob), clock: 'keep', ...entry }];
  const config = completed({ tail, ...settings });
  return {
    dir,
    file: (name) => path.join(dir, name),
    start: (options) => startObserved(t, config, options),
  };
}

/** Runs `change` while the daemon cannot look. */
export async function unseen(daemon, change) {
  const isStopped = () => /\) T /.test(fs.readFileSync(`/proc/${daemon.process.pid}/stat`, 'utf8'));
  daemon.process.kill('SIGSTOP');
  await daemon.until(isStopped, 'a stop');
  change();
  daemon.process.kill('SIGCONT');
}
