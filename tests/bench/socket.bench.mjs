// The main job: real recordings from a socket to both files, beside json-c only parsing them.
// --quick leaves out TCP.
import { overTcp, overUnixSocket, parseWithJsonC } from './contenders.mjs';
import { compareOn } from './measure.mjs';
import { MAIN_PRODUCERS, PRODUCERS, recording } from './recordings.mjs';
import { checkTarget, geometricMean, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 5;

const BASELINE = 'json-c, parse only';
const UNIX = { 'Unix socket': overUnixSocket };
const SOCKETS = { ...UNIX, 'TCP on loopback': overTcp };

const MEAN_RATIO_TARGET = { atLeast: 5, unit: 'x' };
const LOWEST_RATIO_TARGET = { atLeast: 3, unit: 'x' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

const ratioOf = ({ costs }, way) => costs[BASELINE].cpuSeconds / costs[way].cpuSeconds;
const peakMiB = ({ costs }, way) => costs[way].peakRssBytes / MIB;

function speedRow(run, ways) {
  const { producer, input, costs } = run;
  const speed = (way) => (input.bytes / MB / costs[way].cpuSeconds).toFixed(0);
  const cell = (way) => `${speed(way)} (${ratioOf(run, way).toFixed(2)}x)`;
  return {
    'MB per CPU-second': PRODUCERS[producer],
    MB: (input.bytes / MB).toFixed(0),
    events: input.events,
    [BASELINE]: speed(BASELINE),
    ...Object.fromEntries(ways.map((way) => [way, cell(way)])),
    'peak RSS, MiB': ways.map((way) => peakMiB(run, way).toFixed(0)).join(' / '),
  };
}

function targetRows(runs, way) {
  const main = runs.filter(({ producer }) => MAIN_PRODUCERS.includes(producer));
  const names = main.map(({ producer }) => PRODUCERS[producer]).join(', ');
  const mean = geometricMean(main.map((run) => ratioOf(run, way)));
  const lowest = Math.min(...runs.map((run) => ratioOf(run, way)));
  const peak = Math.max(...runs.map((run) => peakMiB(run, way)));
  return [
    checkTarget(`${way}: geometric mean of ${names}`, mean, MEAN_RATIO_TARGET),
    checkTarget(`${way}: lowest ratio of any producer`, lowest, LOWEST_RATIO_TARGET),
    checkTarget(`${way}: peak RSS`, peak, RSS_TARGET),
  ];
}

export default async function socket({ quick }) {
  const sockets = quick ? UNIX : SOCKETS;
  const runs = [];
  for (const producer of Object.keys(PRODUCERS)) {
    const input = await recording(producer);
    const costs = await compareOn(input, { [BASELINE]: parseWithJsonC, ...sockets }, ROUNDS);
    runs.push({ producer, input, costs });
  }
  console.log(`\nBest of ${ROUNDS}.`);
  printTable(runs.map((run) => speedRow(run, Object.keys(sockets))));
  printTable(Object.keys(sockets).flatMap((way) => targetRows(runs, way)));
}
