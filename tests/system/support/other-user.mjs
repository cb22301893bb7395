// Running a program as another local user.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

/** The words that go before a command to run it as that user. */
export const asUser = (uid) => ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups'];

/** Options for a test that runs Node as another user. */
export const NEEDS_OTHER_USER = {
  skip:
    (process.getuid() !== 0 && 'only root can be another user') ||
    (spawnSync(process.execPath, ['-v'], { uid: 4242, cwd: '/' }).status !== 0 &&
      'other users cannot run this Node'),
};

/** A new directory that any user can read, until test `t` ends. */
export function publicDir(t) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-test-'));
  fs.chmodSync(dir, 0o755);
  t.after(() => fs.rmSync(dir, { recursive: true, force: true }));
  return dir;
}
