// The readers of pprof and perf script, beside pprof and speedscope's importer, and on ten times the
// input. pprof is left out unless it or Go is installed. --quick runs one round.
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { pprofOf, realPprof } from '../system/support/pprof.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { importInSpeedscope } from './peers.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
const FUNCTIONS = 20_000;
const SAMPLES = 50_000;
const PEER_TARGET = { atLeast: 3, unit: 'x' };
const SCALING_TARGET = { atMost: 11, unit: 'x' };
const MEMORY_TARGET = { atMost: 64, unit: ' MiB' };

/** Stacks of 10 to 40 functions, from the root. Each function has a few callees. */
function stacks() {
  let state = 1;
  const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
  return Array.from({ length: SAMPLES }, () => {
    const stack = [0];
    for (let depth = 10 + below(30); depth > 0; depth--) {
      stack.push((stack.at(-1) * 7 + 1 + (below(5) ? 0 : below(4))) % FUNCTIONS);
    }
    return stack;
  });
}

function writePprof(file, copies) {
  const rows = stacks().map((stack, i) => [
    stack.map((f) => `example.com/shop/p${f % 97}.(*Handler).step${f}${f % 4 ? '' : '>inlined'}`),
    [1, 1e7],
    { route: `/item/${i % 20}` },
  ]);
  fs.writeFileSync(file, gzipSync(pprofOf(['samples/count', 'cpu/nanoseconds'], rows, { copies })));
}

function writePerfScript(file, copies) {
  const lineOf = (f) =>
    `\t${(0x401000 + 64 * f).toString(16).padStart(16)} shop::Handler<${f % 97}>::step${f}+0x1f (/opt/shop/bin/server)\n`;
  const bodies = stacks().map((stack) => stack.reverse().map(lineOf).join(''));
  for (let copy = 0; copy < copies; copy++) {
    const samples = bodies.map((body, i) => {
      const time = (1000 + (copy * SAMPLES + i) / 4000).toFixed(6);
      return `server  7/${7 + (i % 4)} [00${i % 4}] ${time}:    1000000 cpu-clock:ppp: \n${body}\n`;
    });
    fs.appendFileSync(file, samples.join(''));
  }
}

async function measureFormat(name, write, dir, rounds, targets) {
  const [file, tenfold] = ['once', 'tenfold'].map((size) => path.join(dir, `${size}.${name}`));
  const pprof = name === 'pprof' && realPprof();
  const convert = (input, suffix) => () =>
    measure(TRACED, ['convert', '--strict', input, '-o', path.join(dir, `out${suffix}`)]);
  write(file, 1);
  write(tenfold, 10);
  const ours = {
    stats: (input) => () => measure(TRACED, ['stats', input]),
    'to Perfetto': (input) => convert(input, '.pftrace'),
    'to pprof': (input) => convert(input, '.pprof'),
  };
  const peers = {
    "speedscope's importer": () => importInSpeedscope(file),
    ...(pprof && { 'pprof -top': () => measure(pprof, ['-top', '-symbolize=none', file]) }),
  };
  const contenders = Object.entries(ours).flatMap(([job, run]) => [
    [job, run(file)],
    [`${job}, tenfold`, run(tenfold)],
  ]);
  const costs = await compare({ ...Object.fromEntries(contenders), ...peers }, rounds);
  printTable(
    Object.entries(costs).map(([job, { cpuSeconds, peakRssBytes }]) => ({
      [`${name}, ${(fs.statSync(file).size / MB).toFixed(1)} MB`]: job,
      'CPU s': cpuSeconds.toFixed(3),
      MiB: (peakRssBytes / MIB).toFixed(0),
    })),
  );
  for (const job of Object.keys(ours)) {
    const [once, large] = [costs[job], costs[`${job}, tenfold`]];
    const fastestPeer = Math.min(...Object.keys(peers).map((peer) => costs[peer].cpuSeconds));
    targets.push(
      checkTarget(`${name}, ${job}: to the peer`, fastestPeer / once.cpuSeconds, PEER_TARGET),
      checkTarget(`${name}, ${job}: tenfold`, large.cpuSeconds / once.cpuSeconds, SCALING_TARGET),
      checkTarget(`${name}, ${job}: memory`, large.peakRssBytes / MIB, MEMORY_TARGET),
    );
  }
}

export default async function profiles({ quick }) {
  const targets = [];
  for (const [name, write] of Object.entries({ pprof: writePprof, perf: writePerfScript })) {
    await withScratchDir(BENCH_DIR, (dir) =>
      measureFormat(name, write, dir, quick ? 1 : ROUNDS, targets),
    );
  }
  printTable(targets);
}
