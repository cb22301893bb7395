// What ten times the input costs, and what a small one does.
// --quick runs one round on the Node recording alone. The other tenfold inputs take 3 GB of disk.
import fs from 'node:fs';
import { convert, overUnixSocket } from './contenders.mjs';
import { compare } from './measure.mjs';
import { percentile } from './percentile.mjs';
import { derived, PRODUCERS, recording, tenfoldRecording } from './recordings.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
const WAYS = { 'Unix socket': overUnixSocket, convert };
const SMALL_EVENTS = 1000;
const SMALL_ROUNDS = 10;

const CPU_TARGET = { atMost: 11, unit: 'x' };
const HUGE_PAGE_MIB = 2;
const GROWTH_TARGET = { atMost: 2 * HUGE_PAGE_MIB, unit: ' MiB' };
const SMALL_TARGET = { atMost: 10, unit: ' ms' };

async function tenfoldRows(producer, rounds) {
  const inputs = [await recording(producer), await tenfoldRecording(producer)];
  const rows = [];
  for (const [way, run] of Object.entries(WAYS)) {
    const contenders = { once: () => run(inputs[0]), tenfold: () => run(inputs[1]) };
    const { once, tenfold } = await compare(contenders, rounds);
    const both = (figure) => `${figure(once)} to ${figure(tenfold)}`;
    const what = `${PRODUCERS[producer]}, ${way}`;
    const growthMiB = (tenfold.peakRssBytes - once.peakRssBytes) / MIB;
    rows.push(
      {
        ...checkTarget(`${what}: CPU`, tenfold.cpuSeconds / once.cpuSeconds, CPU_TARGET),
        'once and tenfold': `${both((cost) => (cost.cpuSeconds * 1000).toFixed(0))} ms`,
      },
      {
        ...checkTarget(`${what}: added peak RSS`, growthMiB, GROWTH_TARGET),
        'once and tenfold': `${both((cost) => (cost.peakRssBytes / MIB).toFixed(1))} MiB`,
      },
    );
  }
  return rows;
}

async function smallRows(producer) {
  const { file } = await recording(producer);
  const head = () => [`${fs.readFileSync(file, 'utf8').split('\n', SMALL_EVENTS).join('\n')}\n`];
  const input = await derived(`${producer}-small.ndjson`, file, head);
  const costs = [];
  while (costs.length < SMALL_ROUNDS) costs.push(await convert(input));
  const medianMs = (key) =>
    1000 *
    percentile(
      costs.map((cost) => cost[key]),
      50,
    );
  const what = `${PRODUCERS[producer]}, ${(input.bytes / 1000).toFixed(0)} kB`;
  return [
    checkTarget(`${what}: CPU`, medianMs('cpuSeconds'), SMALL_TARGET),
    checkTarget(`${what}: wall time`, medianMs('wallSeconds'), SMALL_TARGET),
  ];
}

export default async function scaling({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  const producers = quick ? ['node'] : Object.keys(PRODUCERS);
  const [large, small] = [[], []];
  for (const producer of producers) {
    small.push(...(await smallRows(producer)));
    large.push(...(await tenfoldRows(producer, rounds)));
  }
  console.log(`\n## Converting ${SMALL_EVENTS} events to both files, median of ${SMALL_ROUNDS}`);
  printTable(small);
  console.log(`\n## Ten times the input, median of ${rounds}`);
  console.log(
    `\nBuffers are bounded, and come in huge pages of ${HUGE_PAGE_MIB} MiB. A short run ` +
      'does not touch them all, so two more count as no growth.',
  );
  printTable(large);
}
