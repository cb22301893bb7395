// Every interface, feature and shape of input beside json-c only parsing the same events, slowest
// first. --quick runs one round, and takes only the Node recording down every path.
import path from 'node:path';
import { SUFFIXES } from '../system/support/formats.mjs';
import { convert, overTcp, overUnixSocket, parseWithJsonC, stats, tail } from './contenders.mjs';
import { compareOn, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { firefoxProfile, gzipped, MAIN_PRODUCERS, PRODUCERS, recording } from './recordings.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';
import { eventByEvent, fromSlowSenders } from './senders.mjs';
import { argsHeavy, deepStacks, spaced } from './shapes.mjs';
import { TEN_RULES } from './ten-rules.mjs';

const ROUNDS = 3;
const STATS_TARGET = { atLeast: 3, unit: 'x' };

// A path writes both files, unless its name says otherwise.
const BASIC_PATHS = { 'Unix socket': overUnixSocket, convert, stats };
const FURTHER_PATHS = {
  TCP: overTcp,
  tail,
  'Unix socket, ten rules': (input) => overUnixSocket(input, { rules: TEN_RULES }),
  'Unix socket, compress': (input) => overUnixSocket(input, { compress: true }),
  'convert, ten rules': (input) => convert(input, { rules: TEN_RULES }),
  'convert to .gz': (input) => convert(input, { compress: true }),
  'convert from .gz': async (input) => convert(await gzipped(input)),
  "convert from the producer's file": (input) => convert({ ...input, file: input.document }),
};
const SMALL_WRITES = {
  'Unix socket, one event per write': (input) => overUnixSocket(input, { send: eventByEvent }),
  'Unix socket, 1,000 slow senders': (input) => overUnixSocket(input, { send: fromSlowSenders }),
};

/** A path for each writer, and one for each reader, which gets our own conversion in `dir`. */
async function formatPaths(input, dir) {
  const paths = {};
  for (const [format, suffix] of Object.entries(SUFFIXES)) {
    const copy = { file: path.join(dir, `copy${suffix}`) };
    await measure(TRACED, ['convert', '--strict', input.file, '-o', copy.file]);
    paths[`convert to ${format}`] = () => convert(input, { to: [suffix] });
    paths[`convert from ${format}`] = () => convert(copy);
  }
  return paths;
}

async function rank(label, input, paths, rounds) {
  console.log(`- ${label}: ${(input.bytes / MB).toFixed(0)} MB`);
  const { jsonC, ...costs } = await compareOn(input, { jsonC: parseWithJsonC, ...paths }, rounds);
  return Object.entries(costs).map(([way, cost]) => {
    return { label, way, ...cost, ratio: jsonC.cpuSeconds / cost.cpuSeconds };
  });
}

const row = ({ label, way, ratio, cpuSeconds, peakRssBytes }) => ({
  path: way,
  input: label,
  'ratio to json-c': `${ratio.toFixed(2)}x`,
  'CPU ms': (cpuSeconds * 1000).toFixed(0),
  'peak RSS, MiB': (peakRssBytes / MIB).toFixed(0),
});

export default async function ranking({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  const results = [];
  const add = async (...args) => results.push(...(await rank(...args, rounds)));

  console.log(
    `\nMedian of ${rounds}. speedscope and folded files hold only a part of the events.\n`,
  );
  for (const [producer, label] of Object.entries(PRODUCERS)) {
    const input = await recording(producer);
    await withScratchDir(BENCH_DIR, async (dir) => {
      const takesAll = !quick || producer === 'node';
      await add(label, input, {
        ...BASIC_PATHS,
        ...(takesAll && { ...FURTHER_PATHS, ...(await formatPaths(input, dir)) }),
        ...(producer === 'clang' && SMALL_WRITES),
      });
    });
  }
  await add('Firefox', firefoxProfile(), { convert, stats });
  await add('args-heavy', await argsHeavy(), BASIC_PATHS);
  await add('deep stacks', await deepStacks(), BASIC_PATHS);
  await add('Node, spaced', await spaced('node'), BASIC_PATHS);
  printTable(results.sort((a, b) => a.ratio - b.ratio).map(row));

  const mainLabels = MAIN_PRODUCERS.map((producer) => PRODUCERS[producer]);
  printTable(
    results
      .filter(({ way, label }) => way === 'stats' && mainLabels.includes(label))
      .map(({ label, ratio }) => checkTarget(`stats of ${label}: to json-c`, ratio, STATS_TARGET)),
  );
}
