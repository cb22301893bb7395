// What makes a speedscope file pleasant to open.

import assert from 'node:assert/strict';
import test from 'node:test';
import { outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { onWallClock, processName, threadName, X } from './support/events.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const open = async (events) => readSpeedscope(await convert(events));

test('it opens on the busiest thread, and a merged profile adds the threads up', async () => {
  const file = await open([
    X('a', 0, 1),
    X('a', 0, 99, { tid: 2 }),
    threadName('busy', { tid: 2 }),
  ]);
  assert.match(file.active.name, /busy/);
  const [merged] = file.ofKind('merged');
  assert.deepEqual(merged.weights.get('a'), { self: 100, total: 100 });
});

test('a thread is not busier for being nested more deeply', async () => {
  const nested = ['c', 'b', 'a'].map((name) => X(name, 0, 10));
  const file = await open([...nested, X('long', 0, 20, { tid: 2 })]);
  assert.deepEqual(outline(file.active.slices), ['long 0 20']);
});

test('the merged profile keeps callers and callees', async () => {
  const call = (tid) => [X('callee', 2, 3, { tid }), X('caller', 0, 10, { tid })];
  const [{ weights }] = (await open([...call(1), ...call(2)])).ofKind('merged');
  assert.deepEqual(Object.fromEntries(weights), {
    caller: { self: 14, total: 20 },
    callee: { self: 6, total: 6 },
  });
});

test('one thread gives one profile, and a thread with no slices none', async () => {
  const file = await open([X('a', 0, 1), threadName('idle', { tid: 2 })]);
  assert.equal(file.profiles.length, 1);
});

test('all threads share one axis, which metadata does not stretch', async () => {
  const slices = onWallClock([X('early', 0, 10), X('late', 70, 30, { pid: 2 })]);
  const file = await open([processName('app', { ts: 0 }), ...slices]);
  assert.deepEqual(outline(file.slices), ['early 0 10', 'late 70 30']);
  assert.deepEqual(
    file.ofKind('thread').map((profile) => profile.width),
    [100_000n, 100_000n],
  );
});

test('a category is the file of its frame', async () => {
  const { slices } = await open([X('read', 0, 1, { cat: 'fs' }), X('read', 1, 1, { cat: 'net' })]);
  assert.deepEqual(
    slices.map((slice) => slice.cat),
    ['fs', 'net'],
  );
});
