// Runs a program as a container would: as pid 1, with mounts of its own.

import { spawnSync } from 'node:child_process';

const FLAGS = ['--user', '--map-root-user', '--pid', '--kill-child', '--mount-proc'];

/** Goes before the command. */
export const AS_PID_1 = ['unshare', ...FLAGS];

/** A reason to skip a test, or false. */
export const noNamespaces =
  spawnSync('unshare', [...FLAGS, 'true']).status !== 0 && 'no pid namespaces here';
