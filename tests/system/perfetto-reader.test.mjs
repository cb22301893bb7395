// Perfetto files as input: the daemon's rotated ones, and those of other writers.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import zlib from 'node:zlib';
import { assertSameLines, named, names, outline } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { startConfigured } from './support/configured.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, EPOCH_NS, event, onWallClock, processName, X } from './support/events.mjs';
import { dump, statsOf, SUFFIXES } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { randomTrace } from './support/random-trace.mjs';
import { Random, seeds } from './support/random.mjs';
import { chromiumTrace } from './support/recordings.mjs';
import { connect } from './support/sender.mjs';
import { load, NEEDS_PERFETTO } from './support/trace-processor.mjs';
import { message } from './support/wire.mjs';

const job = (ph, name, ts, id) => event(ph, name, ts, { cat: 'jobs', id });

// `twin` and `job` each have two slices that are alike but for their ends.
const BATCHES = [
  [
    processName('app'),
    B('outer', 0, { args: { first: 1 } }),
    B('twin', 10),
    B('twin', 10),
    job('b', 'job', 20, 1),
    job('b', 'job', 20, 2),
    job('b', 'step', 30, 1),
    X('a', 40, 10),
  ],
  [X('b', 100, 10), E('twin', 120), job('e', 'step', 130, 1), B('late', 140), X('c', 150, 10)],
  [
    E('late', 200),
    E('twin', 210),
    job('e', 'job', 220, 1),
    job('e', 'job', 225, 2),
    E('outer', 230, { args: { last: 2 } }),
  ],
];
const WHOLE = [
  'outer 0 230',
  '>twin 10 200',
  '>>twin 10 110',
  'job 20 200',
  'job 20 205',
  '>step 30 100',
  '>>>a 40 10',
  '>>>b 100 10',
  '>>late 140 60',
  '>>>c 150 10',
];

/** Sends each of BATCHES into a segment of its own, and stops the daemon. */
async function rotateThrough(daemon, formatCount) {
  const connection = await connect(daemon.address);
  for (const [i, batch] of BATCHES.entries()) {
    await connection.write(onWallClock(batch));
    await daemon.until(() => daemon.files().length >= formatCount * (i + 1), `segment ${i + 1}`);
  }
  await connection.finish();
  await daemon.stop();
  assert.equal(daemon.files().length, formatCount * BATCHES.length);
  return daemon.files().map((name) => path.join(daemon.out, name));
}

test('rotated files merge into one', async (t) => {
  const daemon = await startDaemon(t, { args: ['--rotate', '50ms'] });
  const [a, b, c] = (await rotateThrough(daemon, 2)).filter((file) => file.endsWith('.pftrace'));
  const assertMerged = (what, inputs, lines, check) =>
    t.test(what, async (t) =>
      inPerfetto(t, await convertFiles(['--strict', ...inputs]), ({ slices }) => {
        assertSameLines(outline(slices, EPOCH_NS), lines);
        assert.equal(new Set(slices.map(({ pid, process }) => `${pid} ${process}`)).size, 1);
        check?.(slices);
      }),
    );

  await assertMerged('the directory', [daemon.out], WHOLE, (slices) =>
    assert.deepEqual(named(slices, 'outer').args, { first: 1n, last: 2n }),
  );
  await assertMerged('backwards', [c, b, a], WHOLE);
  await assertMerged('shuffled', [b, c, a], WHOLE);
  await assertMerged(
    'without the first, slices still begin when they did',
    [b, c],
    WHOLE.filter((line) => !line.includes('>a ')),
  );
  await assertMerged(
    'without the last, what it ended is unfinished',
    [a, b],
    WHOLE.map((line) => line.replace(/ (230|200|205|60)$/, ' unfinished')),
  );
});

for (const seed of seeds(3)) {
  test(`random slices that rotation cut join again (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const { slices, asyncs } = randomTrace(random, 1);
    const endpoints = [...slices, ...asyncs].flatMap(
      ({ name, ts, dur, path, pid, tid, cat, id }) => {
        const [begin, end] = id === undefined ? 'BE' : 'be';
        const more = { pid, tid, cat, id };
        return [
          { rank: path.length, e: event(begin, name, ts, more) },
          { rank: -path.length, e: event(end, name, ts + dur, more) },
        ];
      },
    );
    const events = endpoints.sort((a, b) => a.e.ts - b.e.ts || a.rank - b.rank).map(({ e }) => e);

    const daemon = await startDaemon(t);
    for (let at = 0; at < events.length;) {
      await daemon.send(onWallClock(events.slice(at, (at += random.between(1, 150)))));
      await daemon.rotate();
    }
    const files = random.shuffled((await daemon.stop()).map(({ perfetto }) => perfetto));
    const expected = [...slices, ...asyncs].map(
      ({ name, ts, dur, path }) => `${'>'.repeat(path.length - 1)}${name} ${ts} ${dur}`,
    );
    const outputs = [await convertFiles([daemon.out]), await convertFiles(files)];
    await inPerfetto(t, outputs, (inOrder, shuffled) => {
      assertSameLines(outline(inOrder.slices, EPOCH_NS), expected);
      // Of two slices with the same times, the one whose end is read later is the parent.
      const flat = (lines) => lines.map((line) => line.replace(/^>+/, ''));
      assertSameLines(flat(outline(shuffled.slices, EPOCH_NS)), flat(expected));
    });
  });
}

test('the daemon writes Firefox, Chrome, NDJSON and folded outputs', async (t) => {
  const formats = ['firefox', 'chrome', 'ndjson', 'folded'];
  const config = { outputs: [{ dir: 'out', formats }] };
  const daemon = await startConfigured(t, config, { args: ['--rotate', '50ms'] });
  const files = await rotateThrough(daemon, formats.length);

  for (const format of formats) {
    const own = files.filter((file) => /\..*/.exec(path.basename(file))[0] === SUFFIXES[format]);
    assert.equal(own.length, BATCHES.length, format);
    const { spans, functions } = await statsOf(...own);
    const self = (name) =>
      format === 'folded' ? named(functions, name).self : named(spans, name).self_ns / 1000;
    const expected = { a: 10, b: 10, c: 10, late: 50 };
    for (const [name, us] of Object.entries(expected))
      assert.equal(self(name), us, `${format} ${name}`);
    assert.equal(names(spans).includes('job'), format !== 'folded', format);
  }
  assert.equal(named((await statsOf(daemon.out)).spans, 'a').count, 1);
});

const SLICES = `select s.name, category, ts, dur, thread_dur cpu, t.tid
  from slice s left join thread_track k on k.id = s.track_id left join thread t using (utid)`;

test("Chromium's trace gives the slices that Perfetto reads from it", NEEDS_PERFETTO, async () => {
  const original = chromiumTrace();
  const theirs = (await load(original))(SLICES);
  const ours = (await load((await convertFiles(['--strict', original])).perfetto))(SLICES);
  assert.ok(theirs.length > 1000, `${theirs.length} slices`);

  const line = (s) => `${s.name} [${s.category}] ${s.ts} ${s.dur}`;
  const start = (s) => `${s.name} [${s.category}] ${s.ts}`;
  const end = (s) => `${s.ts + s.dur}`;
  assertSameLines(ours.map(start), theirs.map(start));
  // Chromium writes some slices that cross on one track. Perfetto pairs their ends by time, and
  // so swaps them; we pair them as they were written.
  const hasEnd = ({ dur }) => dur > 0n;
  assertSameLines(ours.filter(hasEnd).map(end), theirs.filter(hasEnd).map(end));

  const isTask = (s) => s.name?.endsWith('RunTask') && s.dur > 0n;
  const tasks = (slices) => slices.filter(isTask).map((s) => `${line(s)} ${s.tid} cpu ${s.cpu}`);
  assert.ok(theirs.some((s) => isTask(s) && s.cpu > 0n));
  assertSameLines(tasks(ours), tasks(theirs));
});

const packets = (...list) => message({ 1: list.map((packet) => ({ 10: 1, ...packet })) });
const THREAD = { 60: { 1: 7, 4: { 1: 5, 2: 6, 5: 'worker' } } };

test('CPU time in steps, on a track that the defaults name, starts again when they do', async () => {
  const start = { 13: 1, 59: { 11: { 11: 7, 31: 9 } } };
  const slice = (ts, before, during) => [
    { 8: ts, 11: { 9: 1, 23: 'task', 12: before } },
    { 8: ts + 9000, 11: { 9: 2, 12: during } },
  ];
  const cpuTrack = { 60: { 1: 9, 5: 7, 8: { 1: 1, 4: 1000, 5: 1 } } };
  const bytes = packets(
    THREAD,
    cpuTrack,
    start,
    ...slice(0, 50, 2),
    ...slice(1e4, 1, 3),
    start,
    ...slice(2e4, 60, 4),
  );
  const { events } = await dump(scratchFile(bytes));
  assert.deepEqual(
    events.filter(({ ph }) => ph === 'X').map(({ tts, tdur }) => `${tts} ${tdur}`),
    ['50 2', '53 3', '60 4'],
  );
});

test("another writer's arrow starts at its instant, not at the slice around that", async (t) => {
  const at = (ts, fields) => ({ 8: ts, 11: { 11: 7, ...fields } });
  const bytes = packets(
    THREAD,
    at(10, { 9: 1, 23: 'task' }),
    at(20, { 9: 3, 23: 'post', 36: 1 }),
    at(30, { 9: 2 }),
    at(40, { 9: 1, 23: 'run', 42: 1 }),
    at(50, { 9: 2 }),
  );
  await inPerfetto(t, await convertFiles([scratchFile(bytes)]), (trace) => {
    const arrows = trace.arrows().map(({ from, to }) => `${from.name} > ${to.name}`);
    assert.deepEqual(arrows, ['post > run']);
  });
});

test("another writer's flow is over at its terminating id, which may then be used again", async (t) => {
  const steps = Object.entries({ a: 36, b: 42, c: 36, d: 42 }).map(([name, field], i) => ({
    8: 10 * i,
    11: { 9: 3, 11: 7, 23: name, [field]: 1 },
  }));
  await inPerfetto(t, await convertFiles([scratchFile(packets(THREAD, ...steps))]), (trace) =>
    assertSameLines(
      trace.arrows().map(({ from, to }) => `${from.name} > ${to.name}`),
      ['a > b', 'c > d'],
    ),
  );
});

test('compressed packets, interned names and counters of another writer', async () => {
  const inner = packets(
    { 13: 1, 12: { 2: { 1: 1, 2: 'work' } }, 59: { 11: { 11: 7 } } },
    { 8: 1000, 11: { 9: 1, 10: 1, 4: { 10: 'n', 4: 3 } } },
    { 8: 4000, 11: { 9: 2 } },
    { 60: { 1: 8, 5: 7, 2: 'load', 8: { 4: 10, 5: 1 } } },
    { 8: 5000, 11: { 9: 4, 11: 8, 30: 2 } },
    { 8: 6000, 11: { 9: 4, 11: 8, 30: 3 } },
  );
  const ftrace = { 1: { 1: 0 } };
  const file = scratchFile(packets(THREAD, { 50: zlib.deflateSync(inner) }, ftrace));
  const { events, stderr } = await dump(file);
  assert.deepEqual(named(events, 'work'), {
    ...X('work', 1, 3, { pid: 5, tid: 6 }),
    args: { n: 3 },
  });
  assert.deepEqual(
    events.filter(({ ph }) => ph === 'C').map(({ ts, args }) => [ts, args.load]),
    [
      [5, 20],
      [6, 50],
    ],
  );
  assert.match(stderr, /1 event left out/);
});
