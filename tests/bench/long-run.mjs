// Runs the daemon for longer than the tests allow a process to live.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { configFile } from '../system/support/configured.mjs';
import { completed } from '../system/support/observed.mjs';
import { until } from '../system/support/process.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';

const DEADLINE_MS = 2 * 60 * 60 * 1000;

/** Spawns a program that cannot outlast the deadline. */
export const spawnBounded = (command, args, stdio) =>
  spawn(command, args, { stdio, timeout: DEADLINE_MS, killSignal: 'SIGKILL' });

/**
 * Resolves as `work(daemon)` does. The daemon has `settings`, and one output with those of
 * `settings.output`, on the build's disk: /tmp may be memory. It must exit cleanly afterwards.
 */
export function withDaemon({ output = {}, ...settings }, work) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const config = completed({ ...settings, outputs: [{ dir, ...output }] });
    const args = ['run', '-c', configFile(config)];
    const child = spawnBounded(TRACED, args, ['ignore', 'ignore', 'pipe']);
    const closed = once(child, 'close');
    let log = '';
    child.stderr.setEncoding('utf8').on('data', (text) => (log = log.slice(-2000) + text));
    try {
      await until(
        () => log.includes('listening on'),
        () => `the daemon, which said:\n${log}`,
      );
      const result = await work({ config, address: config.listen[0], process: child });
      child.kill('SIGTERM');
      assert.deepEqual(await closed, [0, null], log);
      return result;
    } finally {
      child.kill('SIGKILL');
      await closed;
    }
  });
}
