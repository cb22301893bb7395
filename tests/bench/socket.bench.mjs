// The main job: real recordings from a socket to both files, beside json-c only parsing them.
// --quick leaves out TCP, and the producers that the targets were not set on.
import { asService, overTcp, overUnixSocket, parseWithJsonC } from './contenders.mjs';
import { compareOn } from './measure.mjs';
import { gzipped, MAIN_PRODUCERS, PRODUCERS, recording } from './recordings.mjs';
import { checkTarget, geometricMean, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 7;

const BASELINE = 'json-c, parse only';
const COMPRESSED = 'compressed, as the service';
const UNCOMPRESSED = 'uncompressed';
const OVER_UNIX = { [COMPRESSED]: asService, [UNCOMPRESSED]: overUnixSocket };
const ALL_WAYS = { ...OVER_UNIX, 'uncompressed, over TCP': overTcp };

const MEAN_TARGETS = {
  [COMPRESSED]: { atLeast: 4.5, unit: 'x' },
  [UNCOMPRESSED]: { atLeast: 6, unit: 'x' },
};
const LOWEST_COMPRESSED_TARGET = { atLeast: 3.5, unit: 'x' };
const SIZE_TARGET = { atMost: 100, unit: '%' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

const ratioOf = ({ costs }, way) => costs[BASELINE].cpuSeconds / costs[way].cpuSeconds;
const meanRatioOf = (runs, way) => geometricMean(runs.map((run) => ratioOf(run, way)));
const sizePercent = ({ costs, gzippedBytes }) =>
  (100 * costs[COMPRESSED].perfettoBytes) / gzippedBytes;
const peakMiB = ({ costs }) =>
  Math.max(...Object.values(costs).map((cost) => cost.peakRssBytes)) / MIB;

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
    '.pftrace.gz / gzipped input': `${sizePercent(run).toFixed(0)}%`,
    'peak RSS, MiB': peakMiB(run).toFixed(0),
  };
}

function targetRows(runs) {
  const main = runs.filter(({ producer }) => MAIN_PRODUCERS.includes(producer));
  const names = main.map(({ producer }) => PRODUCERS[producer]).join(', ');
  const lowest = Math.min(...main.map((run) => ratioOf(run, COMPRESSED)));
  return [
    ...Object.entries(MEAN_TARGETS).map(([way, target]) =>
      checkTarget(`${way}: geometric mean of ${names}`, meanRatioOf(main, way), target),
    ),
    checkTarget(`${COMPRESSED}: lowest of those`, lowest, LOWEST_COMPRESSED_TARGET),
    checkTarget(
      'largest .pftrace.gz / gzipped input',
      Math.max(...runs.map(sizePercent)),
      SIZE_TARGET,
    ),
    checkTarget('peak RSS', Math.max(...runs.map(peakMiB)), RSS_TARGET),
  ];
}

export default async function socket({ quick }) {
  const ways = quick ? OVER_UNIX : ALL_WAYS;
  const runs = [];
  for (const producer of quick ? MAIN_PRODUCERS : Object.keys(PRODUCERS)) {
    const input = await recording(producer);
    const gzippedBytes = (await gzipped(input)).bytes;
    const costs = await compareOn(input, { [BASELINE]: parseWithJsonC, ...ways }, ROUNDS);
    runs.push({ producer, input, costs, gzippedBytes });
  }
  console.log(`\nMedians of ${ROUNDS}, over a Unix socket unless the heading says TCP.`);
  printTable(runs.map((run) => speedRow(run, Object.keys(ways))));
  printTable(targetRows(runs));
}
