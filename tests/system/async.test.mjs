// Async slices: what pairs with what, and where it is drawn.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds, assertOutline, names, outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { event, X } from './support/events.mjs';
import { Exact } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const phase = (ph) => (name, ts, more) => event(ph, name, ts, { cat: 'net', id: 1, ...more });
const [b, e, n, x] = ['b', 'e', 'n', 'x'].map(phase);

test('an async slice belongs to its process, and may end on another thread', async (t) => {
  const events = [
    b('get', 0, { id: 0, dur: 99, args: { url: '/' } }),
    e('get', 10, { id: 0, dur: 99, tid: 2, args: { status: 200 } }),
  ];
  await assertHolds(t, await convert(events), events);
});

test('slices and instants of one id nest', async (t) => {
  const events = [b('request', 0), b('query', 2), n('row', 3), e('query', 5), e('request', 9)];
  await assertOutline(t, await convert(events), ['request 0 9', '>query 2 3', '>>row 3 0']);
});

test('a complete async slice nests with the pairs of its id', async (t) => {
  const events = [x('query', 2, { dur: 3 }), b('request', 0), n('row', 3), e('request', 9)];
  await assertOutline(t, await convert(events), ['request 0 9', '>query 2 3', '>>row 3 0']);
});

test('pairs of one id that cross keep their own times', async (t) => {
  const events = [b('a', 0), b('b', 2), e('a', 5), e('b', 9)];
  await assertOutline(t, await convert(events), ['a 0 5', 'b 2 7']);
});

// Were the two taken for one operation, the first end would close the second begin.
for (const [difference, one, other] of [
  ['id', { id: '0xa' }, { id: '0xb' }],
  ['id past 2^53', { id: new Exact('9007199254740992') }, { id: new Exact('9007199254740993') }],
  ['category', { cat: 'net' }, { cat: 'disk' }],
  ['scope', { scope: 'a' }, { scope: 'b' }],
  ['process', { pid: 1 }, { pid: 2 }],
  ['process of a local id', ...[1, 2].map((pid) => ({ pid, id: undefined, id2: { local: '1' } }))],
]) {
  test(`operations that differ only in ${difference} stay apart`, async (t) => {
    const events = [b('op', 0, one), b('op', 1, other), e('op', 5, one), e('op', 9, other)];
    await assertOutline(t, await convert(events), ['op 0 5', 'op 1 8']);
  });
}

for (const [kind, id] of Object.entries({
  'a global id': { id: undefined, id2: { global: '0x1' } },
  'a plain id that is not open in its own process': { id: 7 },
})) {
  test(`${kind} ends a slice of another process`, async (t) => {
    const events = [b('call', 0, id), e('call', 5, { ...id, pid: 2 })];
    await assertOutline(t, await convert(events), ['call 0 5']);
  });
}

test('old-style starts and finishes pair, and their steps are instants inside', async (t) => {
  const [start, step, stepPast, finish] = ['S', 'T', 'p', 'F'].map(phase);
  const outputs = await convert([
    start('load', 0),
    step('load', 2, { args: { step: 'parse' } }),
    stepPast('load', 4, { args: { step: 'wait' } }),
    finish('load', 9),
  ]);
  await inPerfetto(t, outputs, ({ slices: [load, ...steps] }) => {
    assert.deepEqual(outline([load]), ['load 0 9']);
    assert.deepEqual(
      steps.map(({ ts, dur, depth, args }) => [ts, dur, depth, args.step]),
      [
        [2000n, 0n, 1, 'parse'],
        [4000n, 0n, 1, 'wait'],
      ],
    );
  });
  assert.deepEqual(outline((await readSpeedscope(outputs)).slices), ['load 0 9']);
});

test('an old-style finish closes no start of another name', async (t) => {
  const events = [
    event('S', 'audio', 0, { id: 1 }),
    event('F', 'video', 2, { id: 1 }),
    X('work', 5, 5),
  ];
  await assertHolds(t, await convert(events), events);
});

test('an operation within the time of an unrelated one is not its child', async (t) => {
  const events = [b('a', 0), b('b', 2, { id: 2 }), e('b', 4, { id: 2 }), e('a', 9)];
  await assertOutline(t, await convert(events), ['a 0 9', 'b 2 2']);
});

test('speedscope packs async slices into as few lanes as they need', async () => {
  // Each lasts until the third after it has almost begun, so three run at once.
  const events = Array.from({ length: 60 }, (_, id) => [
    b('request', 10 * id, { id }),
    e('request', 10 * id + 29, { id }),
  ]).flat();
  const file = await readSpeedscope(await convert(events));
  assert.equal(file.ofKind('async').length, 3);
  assert.deepEqual(names(file.slices), Array(60).fill('request'));
});
