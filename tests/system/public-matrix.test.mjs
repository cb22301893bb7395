// Each public sample, in each format that we write, shows its expected figures in the real viewer.
// One file of each kind is checked, or with ALL_SAMPLES=1 every file.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { inFirefoxProfiler } from './support/firefox-profiler.mjs';
import { succeed, SUFFIXES } from './support/formats.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { figuresOf, PUBLIC, sum, tableRows } from './support/public-figures.mjs';
import { importInSpeedscope } from './support/speedscope.mjs';
import { load, NEEDS_PERFETTO } from './support/trace-processor.mjs';

const SUBSET = [
  'firefox-79-webpack.json.gz',
  'two.json',
  'simple.cpuprofile',
  '0.6.0/two-sampled.speedscope.json',
  'perf-vertx-stacks-01-collapsed-all.txt.gz',
  'invalid-x-nesting.json',
];

// Whatever the viewer, a thread is a Map from each name to its self weight.

const totalOf = (thread) => sum([...thread.values()]);
const ascending = (values) => [...values].sort((a, b) => a - b);
const add = (thread, name, weight) => thread.set(name, (thread.get(name) ?? 0) + weight);

function groups(items, keyOf) {
  const all = new Map();
  for (const item of items)
    (all.get(keyOf(item)) ?? all.set(keyOf(item), []).get(keyOf(item))).push(item);
  return [...all.values()];
}

const countLeaves = (leaves) =>
  leaves.reduce((thread, { name, weight = 1 }) => add(thread, name, weight), new Map());

/** Each moment belongs to the slice that began last, or of equals to the one listed last. */
function selfTimes(slices) {
  const ordered = [...slices].sort((a, b) => a.start - b.start || b.end - a.end);
  const boundaries = ascending(new Set(slices.flatMap(({ start, end }) => [start, end])));
  const thread = new Map();
  boundaries.forEach((at, i) => {
    const owner = ordered.findLast(({ start, end }) => start <= at && at < end);
    if (owner) add(thread, owner.name, boundaries[i + 1] - at);
  });
  return thread;
}

/** Of threads or names that tie, any may be the expected one. */
function assertTop(threads, [name, self], scale = 1) {
  const most = Math.max(...threads.map(totalOf));
  const busiest = threads.filter((thread) => totalOf(thread) === most);
  const tops = busiest.flatMap((thread) =>
    [...thread].filter(([, weight]) => weight === Math.max(...thread.values())),
  );
  assert.ok(
    tops.some((top) => top[0] === name && top[1] === self * scale),
    `${name} at ${self * scale} is among ${JSON.stringify(tops)}`,
  );
}

function assertThreads(threads, totals, top, scale = 1) {
  assert.deepEqual(
    ascending(threads.map(totalOf).filter(Boolean)),
    ascending(totals.map((total) => total * scale)),
  );
  if (top) assertTop(threads, top, scale);
}

function assertSamples(threads, { samples, top }, scale = 1) {
  assertThreads(threads, samples, samples.length > 0 && top, scale);
}

/** Slices are `{ thread, name, start, end }` in µs. */
function assertBusy(slices, { busy, top }) {
  if (busy) assertThreads(groups(slices, ({ thread }) => thread).map(selfTimes), busy, top);
}

function assertSlicesInPerfetto(query, expected) {
  const slices = query(`select s.name, utid thread, (ts - start_ts) / 1e3 start,
      (iif(dur < 0, end_ts, ts + dur) - start_ts) / 1e3 end
    from trace_bounds, slice s left join thread_track k on k.id = s.track_id order by s.id`);
  assert.equal(slices.length, expected.markers + expected.lost);
  assertBusy(slices, expected);
}

async function checkPerfetto(t, outputs, expected) {
  await inPerfetto(t, outputs, ({ query, samples }) => {
    assertSlicesInPerfetto(query, expected);
    const threads = groups(samples(), ({ pid, tid }) => `${pid} ${tid}`);
    assertSamples(
      threads.map((own) => countLeaves(own.map(({ leaf }) => ({ name: leaf })))),
      expected,
    );
  });
}

async function checkFirefox(t, { firefox }, expected) {
  await inFirefoxProfiler(t, firefox, async (viewer) => {
    // A negative tid is the empty main thread that a process is given.
    const threads = (await viewer.threads()).filter(({ tid }) => tid >= 0);
    assert.equal(
      sum(threads.map(({ markerCount }) => markerCount)),
      expected.markers + expected.lost,
    );

    const us = (ms) => Math.round(ms * 1e6) / 1000;
    const slices = [];
    const sampled = [];
    for (const thread of threads) {
      if (expected.busy) {
        for (const { name, start, duration = 0 } of await viewer.markers(thread)) {
          slices.push({ thread, name, start: us(start), end: us(start + duration) });
        }
      } else {
        sampled.push(
          new Map([...(await viewer.weights(thread))].map(([name, { self }]) => [name, self])),
        );
      }
    }
    assertBusy(slices, expected);
    assertSamples(sampled, expected);
  });
}

async function profilesInSpeedscope(file) {
  return Array.from((await importInSpeedscope(file)).profiles, (profile) => {
    const slices = [];
    const open = [];
    const title = profile.getName();
    const thread = title.replace(/ \[overlap \d+\]$/, '');
    profile.forEachCall(
      ({ frame }, start) => open.push(slices[slices.push({ thread, name: frame.name, start }) - 1]),
      (_, end) => (open.pop().end = end),
    );
    const self = new Map();
    profile.forEachFrame((frame) => add(self, frame.name, frame.getSelfWeight()));
    return { title, slices, self };
  }).filter(({ title }) => !title.startsWith('All threads'));
}

/** A tick has a length there, not a count, so without weights only the order of names is known. */
function assertSampledByTime(threads, expected) {
  if (expected.weight) return assertSamples(threads, expected, expected.weight);
  assert.equal(threads.length, expected.samples.length);
  if (threads.length === 0 || !expected.top) return;
  const isHottest = (thread) => thread.get(expected.top[0]) === Math.max(...thread.values());
  assert.ok(threads.some(isHottest), `${expected.top[0]} is the hottest of a thread`);
}

async function checkSpeedscope({ speedscope }, expected) {
  const profiles = await profilesInSpeedscope(speedscope);
  const isSampled = ({ title }) => title.endsWith('[samples]');
  assertSampledByTime(
    profiles.filter(isSampled).map(({ self }) => self),
    expected,
  );
  assertBusy(
    profiles.flatMap(({ slices }) => slices),
    expected,
  );
}

async function checkFolded({ folded }, expected) {
  const [{ slices, self }] = await profilesInSpeedscope(folded);
  if (expected.foldedUs) return assert.equal(totalOf(self), expected.foldedUs);
  const totals = expected.busy ?? expected.samples;
  const scale = expected.weight ?? 1;
  assert.equal(totalOf(self), sum(totals) * scale + expected.crossed);
  if (!expected.top || expected.crossed) return;
  if (totals.length === 1) return assertTop([self], expected.top, scale);

  // Of several threads, each is a root.
  const roots = [];
  for (const slice of slices) {
    if (!(slice.start < roots.at(-1)?.[0].end)) roots.push([]);
    roots.at(-1).push(slice);
  }
  assertThreads(roots.map(selfTimes), totals, expected.top, scale);
}

/** The samples of each thread in the ProfileChunk events, each weighing the time to the next. */
function chunkSamples(events) {
  const chunks = events.filter(({ name }) => name === 'ProfileChunk');
  return groups(chunks, ({ id }) => id).map((own) => {
    const all = (pick) => own.flatMap(({ args }) => pick(args.data));
    const names = new Map(
      all((data) => data.cpuProfile.nodes).map(({ id, callFrame }) => [id, callFrame.functionName]),
    );
    const deltas = all((data) => data.timeDeltas);
    return all((data) => data.cpuProfile.samples).map((id, i) => ({
      name: names.get(id),
      weight: deltas[i + 1] ?? 0,
    }));
  });
}

// Perfetto 47 does not read the samples of a JSON trace, so those are counted in the file, and given
// to speedscope, which reads either samples or slices. Gaps are filled with (idle), which therefore is not compared.
async function checkChrome({ chrome, ndjson }, expected, idleSamples) {
  const { traceEvents } = JSON.parse(fs.readFileSync(chrome, 'utf8'));
  const lines = fs.readFileSync(ndjson, 'utf8').trim().split('\n');
  assert.deepEqual(
    lines.map((line) => JSON.parse(line)),
    traceEvents,
  );

  const threads = chunkSamples(traceEvents).map((own) =>
    countLeaves(
      own
        .filter(({ name }) => name !== '(idle)')
        .map(({ name, weight }) => (expected.weight ? { name, weight } : { name })),
    ),
  );
  const scale = expected.weight ?? 1;
  assert.equal(threads.length, expected.samples.length);
  assert.equal(sum(threads.map(totalOf)) + idleSamples, sum(expected.samples) * scale);
  if (threads.length === 0) return;
  if (expected.top) assertTop(threads, expected.top, scale);

  const alone = scratchFile(JSON.stringify(traceEvents.filter(({ ph }) => ph === 'P')), 'in.json');
  const shown = (await profilesInSpeedscope(alone)).map(({ self }) => self);
  // In a Chrome profile, speedscope hides any frame of this name.
  assertSampledByTime(
    shown,
    expected.top?.[0] === '(root)' ? { samples: expected.samples } : expected,
  );
}

async function convertToAll(file) {
  const stem = path.join(scratchDir(), 'out');
  const outputs = Object.fromEntries(
    Object.entries(SUFFIXES).map(([format, suffix]) => [format, stem + suffix]),
  );
  const flags = Object.values(outputs).flatMap((output) => ['-o', output]);
  await succeed(['convert', path.join(PUBLIC, file), ...flags]);
  return outputs;
}

const rows = tableRows();
const newRows = tableRows('expected-new-formats.tsv');
const filesOf = (someRows) => [...new Set(someRows.map(({ file }) => file))];
const inSubset = ({ file }) => SUBSET.some((name) => file.endsWith(`/${name}`));

test(
  'the table has a row for each sample',
  { skip: rows.length === 0 && 'needs the samples in ../shared' },
  () => {
    const files = fs
      .readdirSync(PUBLIC, { recursive: true })
      .filter((file) => file.includes('/') && !file.endsWith('LICENSE'))
      .filter((file) => fs.statSync(path.join(PUBLIC, file)).isFile());
    assert.deepEqual([...rows.map(({ file }) => file), ...filesOf(newRows)].sort(), files.sort());
    assert.equal(rows.filter(inSubset).length, SUBSET.length);
  },
);

for (const row of process.env.ALL_SAMPLES ? rows : rows.filter(inSubset)) {
  test(row.file, async (t) => {
    const expected = figuresOf(row);
    const outputs = await convertToAll(row.file);

    await checkPerfetto(t, outputs, expected);
    await checkFirefox(t, outputs, expected);
    await t.test('in speedscope', () => checkSpeedscope(outputs, expected));
    await t.test('folded, in speedscope', () => checkFolded(outputs, expected));
    // There a loss is metadata, not a slice.
    await t.test('as Chrome JSON, in Perfetto', NEEDS_PERFETTO, async () =>
      assertSlicesInPerfetto(await load(outputs.chrome), { ...expected, lost: 0 }),
    );
    await t.test('as Chrome JSON and NDJSON', async () => {
      const [{ self }] = await profilesInSpeedscope(outputs.folded);
      await checkChrome(outputs, expected, self.get('(idle)') ?? 0);
    });
  });
}
