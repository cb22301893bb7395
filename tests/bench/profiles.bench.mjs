// The readers of pprof and perf script, beside pprof and speedscope's importer, and on ten times the
// input. pprof is left out unless it or Go is installed. --quick runs one round.
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { realPprof } from '../system/support/pprof.mjs';
import { perfScript, pprofProfile } from './generated-profiles.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { importInSpeedscope } from './peers.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
const SAMPLES = 50_000;
const WRITERS = {
  pprof: (file, ...size) => fs.writeFileSync(file, gzipSync(pprofProfile(...size))),
  perf: (file, ...size) => fs.promises.writeFile(file, perfScript(...size)),
};
const PEER_TARGET = { atLeast: 3, unit: 'x' };
const SCALING_TARGET = { atMost: 11, unit: 'x' };
const MEMORY_TARGET = { atMost: 64, unit: ' MiB' };

async function measureFormat(name, write, dir, rounds, targets) {
  const [file, tenfold] = ['once', 'tenfold'].map((size) => path.join(dir, `${size}.${name}`));
  const pprof = name === 'pprof' && realPprof();
  const convert = (input, suffix) => () =>
    measure(TRACED, ['convert', '--strict', input, '-o', path.join(dir, `out${suffix}`)]);
  await write(file, SAMPLES);
  await write(tenfold, SAMPLES, 10);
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
  for (const [name, write] of Object.entries(WRITERS)) {
    await withScratchDir(BENCH_DIR, (dir) =>
      measureFormat(name, write, dir, quick ? 1 : ROUNDS, targets),
    );
  }
  printTable(targets);
}
