// Searches in a day of files, each beside a full scan or beside protobuf-c only unpacking as many
// spans; and what the indexes cost. --quick takes a twentieth of the day. With TRACED_BEFORE, a
// build that writes no indexes, it also compares the daemon's CPU time.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { dayOfFiles, MINUTES_A_DAY, SPANS_A_MINUTE, timeOfMinute } from './day-of-files.mjs';
import { compare, measure } from './measure.mjs';
import { otlpRecording } from './otlp-recording.mjs';
import { loadBodies, replayOverHttp } from './otlp-replay.mjs';
import { throughDaemon, unpack } from './otlp-contenders.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const MILLION = 1_000_000;
const MINUTES_OF_A_MILLION = Math.ceil(MILLION / SPANS_A_MINUTE);
const ROUNDS = 5;
const MIB_A_THREAD = 64;
const ARG_FILTER = "args.http.route == '/order/:id' and dur > 50ms";
const WINDOW = { from: 20, to: 50 };

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const milliseconds = (cost) => (cost.cpuSeconds * 1000).toFixed(1);
const percent = (part, whole) => (100 * part) / whole;

const search = (args) => measure(TRACED, [...args, '--json']);
const scan = (args) => measure('env', ['TRACED_NO_INDEX=1', TRACED, ...args, '--json']);

/** Resolves to the best cost of some rounds, and the answer. */
async function bestSearch(args, rounds = ROUNDS) {
  let stdout;
  const run = async () => {
    const cost = await search(args);
    ({ stdout } = cost);
    return cost;
  };
  return { ...(await compare({ run }, rounds)).run, stdout };
}

const indexesIn = (dir) =>
  fs
    .readdirSync(dir)
    .filter((name) => name.endsWith('.index'))
    .map((name) => path.join(dir, name));

/** The indexes are made anew, so that they are this build's. */
async function indexedDay(minutes) {
  const day = await dayOfFiles(minutes);
  for (const index of indexesIn(day.dir)) fs.rmSync(index);
  return { ...day, indexing: await measure(TRACED, ['index', day.dir]) };
}

/** The first digits, as `find` prints them, of the id of a request in the middle. */
async function someId({ files }) {
  const { stdout } = await search(['find', files[files.length >> 1], '--top', '1000']);
  return stdout.match(/(?<=")[0-9a-f]{16}(?=[0-9a-f]{16}")/g).at(-1);
}

async function againstScans(day, costs) {
  const searches = {
    'the slowest 20': ['find', day.dir],
    'one id': ['find', day.dir, '--trace', await someId(day)],
    'why --trace': ['why', day.dir, '--trace', await someId(day)],
    'stats --every 1m': ['stats', day.dir, '--every', '1m'],
  };
  const targets = [];
  for (const [what, args] of Object.entries(searches)) {
    const [indexed, scanned] = [await bestSearch(args), await scan(args)];
    assert.match(indexed.stdout, /_ns"/, `${what}: no answer`);
    assert.deepEqual(JSON.parse(indexed.stdout), JSON.parse(scanned.stdout), what);
    Object.assign(costs, { [what]: indexed, [`${what}, by a full scan`]: scanned });
    targets.push(
      checkTarget(`${what}: CPU of the scan against it`, scanned.cpuSeconds / indexed.cpuSeconds, {
        atLeast: 200,
        unit: 'x',
      }),
    );
  }
  return targets;
}

async function inAMillion(baseline, costs) {
  const day = await indexedDay(MINUTES_OF_A_MILLION);
  const searches = {
    'a million spans: over 1 s': ['find', day.dir, '--filter', 'dur > 1s'],
    'a million spans: one id': ['find', day.dir, '--trace', await someId(day)],
  };
  const targets = [];
  for (const [what, args] of Object.entries(searches)) {
    const cost = (costs[what] = await bestSearch(args));
    assert.deepEqual(JSON.parse(cost.stdout), JSON.parse((await scan(args)).stdout), what);
    const share = percent(cost.cpuSeconds, baseline.cpuSeconds);
    targets.push(checkTarget(`${what}, of protobuf-c's CPU`, share, { atMost: 1, unit: '%' }));
  }
  return targets;
}

/** Resolves to the minutes whose files a search opens. */
function minutesOpened({ files }, args) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const log = path.join(dir, 'calls');
    await measure('strace', ['-f', '-e', 'trace=open,openat', '-o', log, TRACED, ...args]);
    const paths = fs.readFileSync(log, 'utf8').match(/(?<=")[^"\n]*\.pftrace\.gz(?=")/g);
    const names = new Set(paths.map((file) => path.basename(file)));
    return [...files.keys()].filter((minute) => names.has(path.basename(files[minute])));
  });
}

async function byAnArg(day, baseline, costs) {
  const [since, until] = [WINDOW.from, WINDOW.to].map((at) => timeOfMinute(at).toISOString());
  const args = ['find', day.dir, '--since', since, '--until', until, '--filter', ARG_FILTER];
  const cost = (costs['a filter on an arg, in 30 minutes'] = await bestSearch(args, 3));
  assert.match(cost.stdout, /_ns"/, 'the filter matches nothing');
  const opened = await minutesOpened(day, args);
  // Traces cross files, so the one on either side has spans of the window.
  const strays = opened.filter((minute) => minute < WINDOW.from - 1 || minute > WINDOW.to);
  const millions = ((WINDOW.to - WINDOW.from) * SPANS_A_MINUTE) / MILLION;
  console.log(`\nThe filter on an arg opens ${opened.length} of ${day.files.length} files.`);
  return [
    checkTarget('a filter on an arg: files opened outside its window', strays.length, {
      atMost: 0,
      unit: '',
    }),
    checkTarget(
      "a filter on an arg: the window's spans a second, against protobuf-c",
      (millions * baseline.cpuSeconds) / cost.cpuSeconds,
      { atLeast: 2, unit: 'x' },
    ),
  ];
}

function indexSize({ dir, files }) {
  const sizeOf = (file) => fs.statSync(file).size;
  assert.equal(indexesIn(dir).length, files.length, 'indexes');
  const share = percent(sum(indexesIn(dir), sizeOf), sum(files, sizeOf));
  return checkTarget("the indexes, of the files' size", share, { atMost: 15, unit: '%' });
}

async function daemonCost(recording, rounds, costs) {
  const bodies = loadBodies(recording);
  const daemonOf = (program) => () =>
    throughDaemon((url) => replayOverHttp(url, bodies, MILLION), {
      program,
      compress: true,
      check: (dir, spans, written) => assert.equal(written, spans),
    });
  const { now, before } = await compare(
    { now: daemonOf(TRACED), before: daemonOf(process.env.TRACED_BEFORE) },
    rounds,
  );
  Object.assign(costs, { 'the daemon, a million spans': now, 'the daemon before': before });
  const share = percent(now.cpuSeconds - before.cpuSeconds, now.cpuSeconds);
  return checkTarget("the indexes, of the daemon's CPU", share, { atMost: 5, unit: '%' });
}

export default async function find({ quick }) {
  const day = await indexedDay(quick ? MINUTES_A_DAY / 20 : MINUTES_A_DAY);
  const recording = await otlpRecording('protobuf');
  const { baseline } = await compare({ baseline: () => unpack(recording) }, 3);
  const costs = { 'traced index': day.indexing };
  const spans = (day.files.length * SPANS_A_MINUTE) / MILLION;
  console.log(`\n${day.files.length} files, ${spans.toFixed(1)} million spans.`);

  const targets = [
    ...(await againstScans(day, costs)),
    ...(await inAMillion(baseline, costs)),
    ...(await byAnArg(day, baseline, costs)),
    indexSize(day),
  ];
  const peakBytes = Math.max(...Object.values(costs).map((cost) => cost.peakRssBytes));
  targets.push(
    checkTarget('any search: peak RSS a core', peakBytes / MIB / os.availableParallelism(), {
      atMost: MIB_A_THREAD,
      unit: ' MiB',
    }),
  );
  if (process.env.TRACED_BEFORE) targets.push(await daemonCost(recording, quick ? 2 : 4, costs));
  else console.log("\nThe daemon's CPU time is not compared, since TRACED_BEFORE is not set.");

  printTable(
    Object.entries({ 'protobuf-c, a million spans': baseline, ...costs }).map(([what, cost]) => ({
      what,
      'CPU, ms': milliseconds(cost),
      'peak RSS, MiB': (cost.peakRssBytes / MIB).toFixed(0),
    })),
  );
  printTable(targets);
}
