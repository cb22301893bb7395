// When the daemon finishes a file, and what carries over into the next.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce, assertOutline, named, outline } from './support/assertions.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import {
  B,
  E,
  EPOCH_NS,
  event,
  numbered,
  onWallClock,
  processName,
  threadName,
  X,
} from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

/** Sends each batch into a segment of its own, over one connection. Resolves to the segments. */
async function segmentsOf(t, ...batches) {
  const daemon = await startDaemon(t, { args: ['--rotate', '50ms'] });
  const connection = await connect(daemon.address);
  for (const [i, batch] of batches.entries()) {
    await connection.write(onWallClock(batch));
    await daemon.untilSegments(i + 1);
  }
  await connection.finish();
  const segments = await daemon.stop();
  assert.equal(segments.length, batches.length);
  return segments;
}

async function assertOutlines(t, segments, outlines) {
  for (const [i, lines] of outlines.entries()) await assertOutline(t, segments[i], lines, EPOCH_NS);
}

const pieceFlagsOf = ({ args }) =>
  ['continued', 'continues'].filter((flag) => args[`traced.${flag}`]);

test('SIGUSR1 finishes a pair of files, named by time and number and announced', async (t) => {
  const daemon = await startDaemon(t);
  const events = numbered('n', 2);
  for (const e of events) {
    await daemon.send([e]);
    await daemon.rotate();
  }
  const segments = await daemon.stop();

  assert.equal(daemon.files().length, 4);
  const numbers = segments.map(({ perfetto }) =>
    Number(/^\d{8}T\d{6}Z-(\d{6})\.pftrace$/.exec(path.basename(perfetto))[1]),
  );
  assert.equal(numbers[1], numbers[0] + 1);
  for (const [i, segment] of segments.entries()) {
    for (const file of Object.values(segment)) assert.ok(daemon.stderr.includes(`wrote ${file}`));
    await assertEachOnce(t, [segment], [events[i]]);
  }
});

test('rotating by size loses and repeats nothing', async (t) => {
  const daemon = await startDaemon(t, { args: ['--rotate', '1M'] });
  const events = numbered('n', 20_000).map((event) => ({
    ...event,
    args: { padding: event.name.padEnd(150, 'x') },
  }));
  assert.deepEqual(await daemon.send(events), { received: events.length, rejected: 0 });
  const segments = await daemon.stop();
  assert.ok(segments.length >= 3, `${segments.length} segments`);
  await assertEachOnce(t, segments, events);
});

test('rotating in the middle of lines loses and repeats nothing', async (t) => {
  const daemon = await startDaemon(t, { args: ['--rotate', '50ms'] });
  const connection = await connect(daemon.address);
  await connection.write('{"name":"a","dur":1}\n{"name":"b",');
  await daemon.untilSegments(1);
  await connection.write('"dur":1}\n');
  await connection.finish();
  await assertEachOnce(t, await daemon.stop(), [{ name: 'a' }, { name: 'b' }]);
});

test('an empty segment writes nothing', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send('');
  daemon.process.kill('SIGUSR1');
  await daemon.stop();
  assert.deepEqual(daemon.files(), []);
});

for (const [format, suffix] of [
  ['perfetto', '.pftrace'],
  ['speedscope', '.speedscope.json'],
]) {
  test(`--format ${format} writes only that`, async (t) => {
    const daemon = await startDaemon(t, { args: ['--format', format] });
    await daemon.send([X('a', 0, 1)]);
    await daemon.stop();
    assert.deepEqual(
      daemon.files().map((name) => name.replace(/^[^.]*/, '')),
      [suffix],
    );
  });
}

test('a restart adds files after the old ones', async (t) => {
  const events = numbered('n', 2);
  const first = await startDaemon(t);
  await first.send([events[0]]);
  await first.stop();

  const second = await startDaemon(t, { listen: [newUnixAddress()], out: first.out });
  await second.send([events[1]]);
  const segments = await second.stop();
  for (const [i, e] of events.entries()) await assertEachOnce(t, [segments[i]], [e]);
});

for (const signal of ['SIGTERM', 'SIGINT']) {
  test(`${signal} finishes the segment with a sender still connected, and marks open slices`, async (t) => {
    const daemon = await startDaemon(t);
    await connect(daemon.address);
    await daemon.send(onWallClock([B('open', 0), X('done', 2, 5)]));

    const segment = await daemon.stopWithOneSegment(signal);
    await assertOutline(t, segment, ['open 0 7', '>done 2 5'], EPOCH_NS);
    await inPerfetto(t, segment, ({ slices }) => {
      assert.deepEqual(slices.map(pieceFlagsOf), [['continues'], []]);
    });
  });
}

test('the last file opens alone with the names that only the first was sent', async (t) => {
  const work = (ts) => X('work', ts, 1, { cat: 'app', args: { key: 'value' } });
  const metadata = [processName('server'), threadName('main')];
  const last = (await segmentsOf(t, [...metadata, work(0)], [work(10)], [work(20)])).at(-1);

  await assertOutline(t, last, ['work 20 1'], EPOCH_NS);
  await inPerfetto(t, last, ({ slices: [{ process, thread, cat, args }] }) => {
    assert.deepEqual([process, thread, cat, args], ['server', 'main', 'app', { key: 'value' }]);
  });
  assert.match((await readSpeedscope(last)).active.name, /server.*main|main.*server/);
});

const ASYNC = { cat: 'net', id: 1 };

for (const [kind, begin, end] of [
  ['a slice', B('long', 0), E('long', 100)],
  ['an async slice', event('b', 'long', 0, ASYNC), event('e', 'long', 100, ASYNC)],
]) {
  test(`${kind} across three files adds up, in pieces that are marked`, async (t) => {
    const segments = await segmentsOf(
      t,
      [{ ...begin, args: { url: '/' } }, X('a', 10, 20, { tid: 2 })],
      [X('b', 50, 10, { tid: 2 })],
      [{ ...end, args: { status: 200 } }],
    );
    await assertOutlines(t, segments, [
      ['long 0 30', 'a 10 20'],
      ['long 30 30', 'b 50 10'],
      ['long 60 40'],
    ]);
    await inPerfetto(t, segments, (...traces) => {
      const pieces = traces.map(({ slices }) => named(slices, 'long'));
      assert.deepEqual(pieces.map(pieceFlagsOf), [
        ['continues'],
        ['continued', 'continues'],
        ['continued'],
      ]);
      assert.deepEqual([pieces[2].args.url, pieces[2].args.status], ['/', 200n]);
    });
  });
}

test('open slices carry over in their nesting order', async (t) => {
  const segments = await segmentsOf(
    t,
    [B('outer', 0), B('inner', 1), X('leaf', 2, 3)],
    [E(undefined, 8), E(undefined, 9)],
  );
  await assertOutlines(t, segments, [
    ['outer 0 5', '>inner 1 4', '>>leaf 2 3'],
    ['outer 5 4', '>inner 5 3'],
  ]);
});

test('an open slice is cut by the clock of its own process', async (t) => {
  const segments = await segmentsOf(
    t,
    [B('open', 0), X('near', 1, 4), X('far', 1000, 1, { pid: 2 })],
    [E('open', 20)],
  );
  await assertOutlines(t, segments, [['open 0 5', '>near 1 4', 'far 1000 1'], ['open 5 15']]);
});

test('a complete event is never cut, even if it began before the last file', async (t) => {
  const segments = await segmentsOf(t, [X('child', 10, 5)], [X('parent', 0, 100)]);
  await assertOutlines(t, segments, [['child 10 5'], ['parent 0 100']]);
});

test('an open slice alone makes no further file', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send([B('open', 0), X('a', 1, 1)]);
  await daemon.rotate();
  daemon.process.kill('SIGUSR1');
  const { slices } = await readSpeedscope(await daemon.stopWithOneSegment());
  assert.deepEqual(outline(slices), ['open 0 2', '>a 1 1']);
});

test("a process that leaks begins loses its own, and not another's older one", async (t) => {
  const leaked = Array.from({ length: 9000 }, (_, i) => B('leak', 500, { pid: 2, tid: i + 1 }));
  const segments = await segmentsOf(
    t,
    [B('open', 0), X('near', 90, 10), ...leaked],
    [E('open', 300)],
  );
  const { slices } = await readSpeedscope(segments[1]);
  assert.deepEqual(outline(slices), ['open 0 200']);
});

const HOUR_US = 3600e6;

/** The lengths of the pieces of `long`, in microseconds, if each batch gets a segment. */
async function piecesOfLong(t, ...batches) {
  const daemon = await startDaemon(t);
  for (const batch of batches) {
    await daemon.send(batch);
    await daemon.rotate();
  }
  const files = await Promise.all((await daemon.stop()).map(readSpeedscope));
  const pieces = files.flatMap(({ slices }) => slices.filter(({ name }) => name === 'long'));
  return pieces.map(({ dur }) => Number(dur) / 1000);
}

for (const [when, ahead] of [
  ['a minute', 60e6],
  ['three days', 72 * HOUR_US],
]) {
  test(`events dated ${when} ahead neither cut nor age an open slice`, async (t) => {
    const start = Date.now() * 1000 - 2e6;
    const pieces = await piecesOfLong(
      t,
      [B('long', start), X('a', start, 100), X('future', start + ahead, 1)],
      [X('future', start + ahead, 1)],
      [X('b', start + 200, 100), X('ends in the future', start, ahead, { tid: 2 })],
      [E('long', start + 2e6)],
    );
    assert.deepEqual(pieces, [100, 200, 2e6 - 300]);
  });
}

test('a process whose clock is ahead has its slices cut by that clock', async (t) => {
  const start = Date.now() * 1000 + HOUR_US;
  const pieces = await piecesOfLong(
    t,
    [B('long', start), X('a', start, 100)],
    [X('b', start + 200, 100)],
    [E('long', start + 1000)],
  );
  assert.deepEqual(pieces, [100, 200, 700]);
});
