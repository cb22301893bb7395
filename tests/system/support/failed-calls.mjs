// The system calls of one program that fail, which is how a test sees it retry.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { eventually } from './eventually.mjs';
import { scratchFile } from './paths.mjs';

/** A test's `skip` option. In CI it is never skipped. */
export const unlessStrace =
  process.env.CI !== 'true' && spawnSync('strace', ['true']).status !== 0 && 'needs strace';

/** One attempt may fail in several calls. The daemon pauses for longer than this before the next. */
const BETWEEN_ATTEMPTS_SECONDS = 0.9;

/** Watches the `calls` of a command that is run through `wrapper`. `flags` are more for strace. */
export function failedCalls(calls, flags = []) {
  const log = scratchFile('');
  const lines = () => fs.readFileSync(log, 'utf8').split('\n').slice(0, -1);
  const watching = ['--seccomp-bpf', '--failed-only', '-e', `trace=${calls}`];
  return {
    wrapper: ['strace', '-D', '-f', '-y', '-ttt', '-o', log, ...watching, ...flags],
    lines,
    /** Resolves once a call that matches has failed, and one has failed again in a later attempt. */
    untilRetried: (pattern) =>
      eventually(() => {
        const matching = lines().filter((line) => pattern.test(line));
        const times = matching.map((line) => Number(line.split(/ +/)[1]));
        assert.ok(times.at(-1) - times[0] > BETWEEN_ATTEMPTS_SECONDS, `no retry of ${pattern}`);
      }),
  };
}
