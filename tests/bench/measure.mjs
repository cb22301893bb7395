// Measures programs. A cost is { cpuSeconds, peakRssBytes }, from the kernel's own accounting.
// That of a single run also has its wallSeconds.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { BENCH_DIR } from './paths.mjs';
import { percentile } from './percentile.mjs';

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

/** The run of median CPU time, with the greatest memory of any: a limit holds for every run. */
function medianOf(runs) {
  const cpuSeconds = percentile(
    runs.map((run) => run.cpuSeconds),
    50,
  );
  return {
    ...runs.find((run) => run.cpuSeconds === cpuSeconds),
    peakRssBytes: Math.max(...runs.map((run) => run.peakRssBytes)),
  };
}

/**
 * Runs each of `contenders`, { name: async () => cost }, `rounds` times. They take turns, so that
 * a busy moment on the machine hits all alike. Resolves to { name: median cost }.
 */
export async function compare(contenders, rounds) {
  const names = Object.keys(contenders);
  const runs = names.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, name] of names.entries()) runs[i].push(await contenders[name]());
  }
  return Object.fromEntries(names.map((name, i) => [name, medianOf(runs[i])]));
}

/** As compare(), for `contenders` that take an input. */
export function compareOn(input, contenders, rounds) {
  const runs = Object.entries(contenders).map(([name, run]) => [name, () => run(input)]);
  return compare(Object.fromEntries(runs), rounds);
}
