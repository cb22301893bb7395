// Senders that do not batch: traced beside log collectors, each from TCP to its files. clang's
// recording is used because its events are whole slices, which any connection can send.
// --quick runs one round.
import fs from 'node:fs';
import { ANY_TCP_PORT } from '../system/support/daemon.mjs';
import { overUnixSocket } from './contenders.mjs';
import * as peers from './peers.mjs';
import { percentile } from './percentile.mjs';
import { derived, recording } from './recordings.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';
import { eventByEvent, fromSlowSenders } from './senders.mjs';

const ROUNDS = 3;
// The senders set the pace, so more would only take longer.
const EVENTS = 60_000;
const RATIO_TARGET = { atLeast: 2, unit: 'x' };

const SHAPES = { 'one event per write': eventByEvent, '1,000 slow senders': fromSlowSenders };
const OURS = 'traced';
// As the service runs.
const traced = (input, { send }) =>
  overUnixSocket(input, { send, listen: ANY_TCP_PORT, compress: true });
const PEERS = [
  { name: 'rsyslog', program: 'rsyslogd', run: peers.rsyslog },
  { name: 'Fluent Bit', program: 'fluent-bit', run: peers.fluentBit },
];

async function firstEvents() {
  const { file } = await recording('clang');
  const lines = () => fs.readFileSync(file, 'utf8').split(/(?<=\n)/, EVENTS);
  return derived(`clang-first-${EVENTS}.ndjson`, file, lines);
}

/** The contenders take turns. Resolves to { name: cost }, with the median of the CPU times. */
async function measureShape(input, send, contenders, rounds) {
  const runs = contenders.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, { run }] of contenders.entries()) runs[i].push(await run(input, { send }));
  }
  const summarise = (costs) => ({
    cpuSeconds: percentile(
      costs.map((cost) => cost.cpuSeconds),
      50,
    ),
    peakRssBytes: Math.max(...costs.map((cost) => cost.peakRssBytes)),
  });
  return Object.fromEntries(contenders.map(({ name }, i) => [name, summarise(runs[i])]));
}

export default async function smallWrites({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  const input = await firstEvents();
  const installed = PEERS.filter(({ program }) => peers.find(program));
  const contenders = [{ name: OURS, run: traced }, ...installed];
  const [rows, targets] = [[], []];
  for (const [shape, send] of Object.entries(SHAPES)) {
    const costs = await measureShape(input, send, contenders, rounds);
    const cells = Object.entries(costs).map(([name, { cpuSeconds, peakRssBytes }]) => {
      const perEventUs = (cpuSeconds * 1e6) / input.events;
      return [name, `${perEventUs.toFixed(2)} (${(peakRssBytes / MIB).toFixed(0)} MiB)`];
    });
    rows.push({ 'CPU µs an event (peak RSS)': shape, ...Object.fromEntries(cells) });
    for (const { name } of installed) {
      const ratio = costs[name].cpuSeconds / costs[OURS].cpuSeconds;
      targets.push(checkTarget(`${shape}: ${name}'s CPU time to traced's`, ratio, RATIO_TARGET));
    }
  }
  console.log(`\nMedian of ${rounds}, over ${input.events} events.`);
  printTable(rows);
  if (targets.length) printTable(targets);
  for (const peer of PEERS) {
    if (!installed.includes(peer)) console.log(`\nNot installed: ${peer.name}`);
  }
}
