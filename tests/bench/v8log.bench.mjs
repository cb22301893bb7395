// A large v8.log to both files, beside `node --prof-process`; and what idle tailed logs cost.
// --quick leaves out --prof-process, which takes a minute or more and gigabytes.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { tailedDir } from '../system/support/daemon.mjs';
import { Service } from '../system/support/node.mjs';
import { unnamedShares } from '../system/support/samples.mjs';
import { load } from '../system/support/trace-processor.mjs';
import { convert, tail } from './contenders.mjs';
import { compare } from './measure.mjs';
import { profProcess } from './peers.mjs';
import { typeScriptLog } from './recordings.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 7;
const BASELINE = 'node --prof-process';
const CONTENDERS = { 'traced convert': convert, 'traced run --tail': tail };
const IDLE_LOGS = 20;
const IDLE_SECONDS = 10;

const RATIO_TARGET = { atLeast: 500, unit: 'x' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };
const UNKNOWN_TARGET = { atMost: 1, unit: '%' };
const IDLE_TARGET = { atMost: 0.1, unit: '% of a core' };

/** Resolves to the percentages of unnamed ticks in `files`, which must hold all `ticks`. */
async function readShares(files, ticks) {
  const parts = [];
  for (const file of files) parts.push(unnamedShares(await load(file)));
  const sum = (value) => parts.reduce((total, part) => total + value(part), 0);
  assert.equal(
    sum((part) => part.ticks),
    ticks,
    'the files do not hold every tick once',
  );
  const mean = (key) => sum((part) => part[key] * part.ticks) / ticks;
  return { unknown: mean('unknown'), libraryOnly: mean('libraryOnly') };
}

/** Resolves to { contender: its cost and shares }. */
async function measureTraced(log) {
  const shares = {};
  const runs = Object.entries(CONTENDERS).map(([label, run]) => {
    // Perfetto takes seconds to load them, so it checks the first round's files only.
    const checkPerfetto = async (files) => (shares[label] ??= await readShares(files, log.events));
    return [label, () => run({ ...log, checkPerfetto })];
  });
  const costs = await compare(Object.fromEntries(runs), ROUNDS);
  for (const label in costs) Object.assign(costs[label], shares[label]);
  return costs;
}

async function measureBaseline(log) {
  const cost = await profProcess(log);
  const [, ticks, unaccounted] = /\((\d+) ticks, (\d+) unaccounted/.exec(cost.stdout);
  assert.equal(Number(ticks), log.events, `${BASELINE} did not read every tick`);
  return { ...cost, unknown: (100 * unaccounted) / ticks };
}

/** The daemon's cost while it tails the logs of live Node processes that have nothing to do. */
async function measureIdle() {
  const cleanups = [];
  try {
    const logs = tailedDir({ after: (cleanup) => cleanups.push(cleanup) });
    const daemon = await logs.start();
    for (let i = 0; i < IDLE_LOGS; i++) {
      const service = new Service(process.execPath, [`--logfile=${logs.file('v8.log')}`]);
      cleanups.push(() => service.kill());
      await service.perform('spin');
    }
    await daemon.rotate();
    const before = daemon.cpuSeconds();
    await sleep(IDLE_SECONDS * 1000);
    const percent = (100 * (daemon.cpuSeconds() - before)) / IDLE_SECONDS;
    return { percent, rssMiB: daemon.peakMiB() };
  } finally {
    await Promise.all(cleanups.map((cleanup) => cleanup()));
  }
}

const costRow = ([program, { cpuSeconds, peakRssBytes, unknown, libraryOnly }]) => ({
  program,
  'CPU-seconds': cpuSeconds.toFixed(3),
  'peak RSS, MiB': (peakRssBytes / MIB).toFixed(0),
  'ticks without a name': `${unknown.toFixed(2)}%`,
  "with only a library's": libraryOnly === undefined ? '' : `${libraryOnly.toFixed(2)}%`,
});

function targetRows([label, { cpuSeconds, peakRssBytes, unknown }], baseline) {
  const ratio = baseline?.cpuSeconds / cpuSeconds;
  return [
    ...(baseline ? [checkTarget(`${label}: ratio to ${BASELINE}`, ratio, RATIO_TARGET)] : []),
    checkTarget(`${label}: peak RSS`, peakRssBytes / MIB, RSS_TARGET),
    checkTarget(`${label}: ticks without a name`, unknown, UNKNOWN_TARGET),
  ];
}

export default async function v8log({ quick }) {
  const log = typeScriptLog();
  const size = `${(log.bytes / MB).toFixed(0)} MB, ${log.events} ticks`;
  console.log(`\nThe TypeScript compiler under Node ${process.version}: ${size}.`);
  console.log(`traced is the median of ${ROUNDS}.`);

  const results = Object.entries(await measureTraced(log));
  const idle = await measureIdle();
  const baseline = quick ? undefined : await measureBaseline(log);
  printTable([...(baseline ? [[BASELINE, baseline]] : []), ...results].map(costRow));
  printTable([
    ...results.flatMap((result) => targetRows(result, baseline)),
    checkTarget(`${IDLE_LOGS} idle logs: CPU`, idle.percent, IDLE_TARGET),
    checkTarget(`${IDLE_LOGS} idle logs: peak RSS`, idle.rssMiB, RSS_TARGET),
  ]);
}
