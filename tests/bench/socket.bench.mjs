// The main job: real recordings from a socket to both files, beside json-c only parsing them.
// --quick leaves out TCP, `convert` and the tenfold inputs, which take 2 GB of disk.
import { convert, overTcp, overUnixSocket, parseWithJsonC } from './contenders.mjs';
import { compare } from './measure.mjs';
import { recording, tenfoldRecording } from './recordings.mjs';
import { checkTarget, geometricMean, MB, MIB, printTable } from './report.mjs';

const PRODUCERS = { chrome: 'Chromium', node: 'Node', clang: 'clang' };
const ROUNDS = 3;

const BASELINE = 'json-c, parse only';
const UNIX = { 'Unix socket': overUnixSocket };
const SOCKETS = { ...UNIX, 'TCP on loopback': overTcp };

const MEAN_RATIO_TARGET = { atLeast: 3, unit: 'x' };
const LOWEST_RATIO_TARGET = { atLeast: 2, unit: 'x' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

/** Resolves to { contender: [{ producer, speed, ratio, rssMiB }] }. */
async function measureAll(contenders, getInput) {
  const results = {};
  for (const [name, producer] of Object.entries(PRODUCERS)) {
    const input = await getInput(name);
    console.log(`- ${producer}: ${(input.bytes / MB).toFixed(0)} MB, ${input.events} events`);
    const runs = Object.entries(contenders).map(([label, run]) => [label, () => run(input)]);
    const costs = await compare(Object.fromEntries(runs), ROUNDS);
    for (const [label, { cpuSeconds, peakRssBytes }] of Object.entries(costs)) {
      (results[label] ??= []).push({
        producer,
        speed: input.bytes / MB / cpuSeconds,
        ratio: costs[BASELINE].cpuSeconds / cpuSeconds,
        rssMiB: peakRssBytes / MIB,
      });
    }
  }
  return results;
}

const meanRatio = (runs) => geometricMean(runs.map((run) => run.ratio));

function speedRow([label, runs]) {
  const cell = ({ speed, ratio }) => `${speed.toFixed(0)} (${ratio.toFixed(2)}x)`;
  return {
    'MB per CPU-second': label,
    ...Object.fromEntries(runs.map((run) => [run.producer, cell(run)])),
    'geometric mean': `${meanRatio(runs).toFixed(2)}x`,
    'peak RSS, MiB': runs.map((run) => run.rssMiB.toFixed(0)).join(' / '),
  };
}

function targetRows([label, runs]) {
  const lowestRatio = Math.min(...runs.map((run) => run.ratio));
  const peakRssMiB = Math.max(...runs.map((run) => run.rssMiB));
  return [
    checkTarget(`${label}: mean ratio to json-c`, meanRatio(runs), MEAN_RATIO_TARGET),
    checkTarget(`${label}: lowest ratio`, lowestRatio, LOWEST_RATIO_TARGET),
    checkTarget(`${label}: peak RSS`, peakRssMiB, RSS_TARGET),
  ];
}

async function report(title, contenders, getInput) {
  console.log(`\n## ${title}, best of ${ROUNDS}\n`);
  const all = { [BASELINE]: parseWithJsonC, ...contenders };
  const results = Object.entries(await measureAll(all, getInput));
  printTable(results.map(speedRow));
  printTable(results.filter(([label]) => label in SOCKETS).flatMap(targetRows));
}

export default async function socket({ quick }) {
  const contenders = quick ? UNIX : { ...SOCKETS, convert };
  await report('As recorded', contenders, recording);
  if (!quick) await report('Ten times the size', contenders, tenfoldRecording);
}
