// Measures programs. A cost is { cpuSeconds, peakRssBytes }, from the kernel's own accounting.
// That of a single run also has its wallSeconds.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { BENCH_DIR } from './paths.mjs';

// Far beyond any run: a program that hangs fails the benchmark instead of stalling it.
const DEADLINE_MS = 10 * 60 * 1000;

/**
 * Starts a program. `finished` resolves to its cost and `stdout`, and rejects unless it exits
 * with 0. `logged(pattern)` resolves to the match once its standard error has one.
 */
export function start(command, args) {
  const child = spawn(path.join(BENCH_DIR, 'rusage'), [command, ...args], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    timeout: DEADLINE_MS,
    killSignal: 'SIGKILL',
  });
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (chunk) => (log += chunk));
  const failure = (what) => new Error(`${command} ${args.join(' ')}: ${what}\n${log}`);

  const results = [once(child, 'close'), text(child.stdout), text(child.stdio[3])];
  const finished = Promise.all(results).then(([[status, signal], stdout, report]) => {
    if (status !== 0) throw failure(`ended with ${signal ?? `status ${status}`}`);
    return { ...JSON.parse(report), stdout };
  });
  // A failure is reported where `finished` is awaited, which may be later.
  finished.catch(() => {});

  async function logged(pattern) {
    while (!pattern.test(log)) {
      const ended = await Promise.race([once(child.stderr, 'data').then(() => false), finished]);
      if (ended) throw failure(`ended without logging ${pattern}`);
    }
    return log.match(pattern);
  }

  return { finished, logged, stop: () => child.kill('SIGTERM') };
}

/** Runs a program to its end; resolves as `finished` of start(). */
export const measure = (command, args) => start(command, args).finished;

/**
 * Runs each of `contenders`, { name: async () => cost }, `rounds` times. They take turns, so that
 * a busy moment on the machine hits all alike. Resolves to { name: cost }, with each one's least
 * CPU time (noise only adds) and greatest memory (a limit holds for every run).
 */
export async function compare(contenders, rounds) {
  const costs = {};
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of Object.entries(contenders)) {
      const cost = await run();
      const before = costs[name] ?? cost;
      costs[name] = {
        cpuSeconds: Math.min(before.cpuSeconds, cost.cpuSeconds),
        peakRssBytes: Math.max(before.peakRssBytes, cost.peakRssBytes),
      };
    }
  }
  return costs;
}

/** As compare(), for `contenders` that take an input. */
export function compareOn(input, contenders, rounds) {
  const runs = Object.entries(contenders).map(([name, run]) => [name, () => run(input)]);
  return compare(Object.fromEntries(runs), rounds);
}
