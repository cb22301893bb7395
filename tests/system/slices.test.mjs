// Order, pairing, nesting and times of the slices of a thread.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertOutline, named, outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { B, E, EPOCH_NS, event, X } from './support/events.mjs';
import { Exact } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

function shows(promise, events, lines, origin = 0n) {
  test(promise, async (t) => assertOutline(t, await convert(events), lines, origin));
}

shows(
  'a child written first nests in a parent that starts with it',
  [X('child', 10, 10), X('parent', 10, 40)],
  ['parent 10 40', '>child 10 10'],
);
shows(
  'of two equal complete events the later is the parent',
  [X('a', 0, 10), X('b', 0, 10)],
  ['b 0 10', '>a 0 10'],
);
shows(
  'of two equal pairs the earlier is the parent',
  [B('a', 0), B('b', 0), E('b', 10), E('a', 10)],
  ['a 0 10', '>b 0 10'],
);
shows(
  'slices that touch stay siblings, whichever comes first',
  [X('b', 20, 10), X('a', 10, 10)],
  ['a 10 10', 'b 20 10'],
);
shows(
  'pairs nest in the complete events around them',
  [X('p', 5, 5), B('c', 5), E('c', 10), X('q', 10, 8), B('d', 10), E('d', 12)],
  ['p 5 5', '>c 5 5', 'q 10 8', '>d 10 2'],
);
shows(
  'zero-length slices take no end from their neighbours',
  [X('x', 0, 0), X('parent', 0, 10), B('pair', 5), E('pair', 5), X('last', 10, 0)],
  ['parent 0 10', '>x 0 0', '>pair 5 0', 'last 10 0'],
);
shows(
  'an end that arrives before its begin still closes it',
  [E('a', 9), B('b', 2), E('b', 4), B('a', 1)],
  ['a 1 8', '>b 2 2'],
);
shows(
  'an end written just before its begin, at the same time, makes a zero-length slice',
  [B('outer', 0), E('a', 2), B('a', 2), E('outer', 10)],
  ['outer 0 10', '>a 2 0'],
);
shows(
  'a nameless end closes the innermost slice',
  [B('a', 0), B('b', 1), E(undefined, 2), E(undefined, 5)],
  ['a 0 5', '>b 1 1'],
);
shows(
  'a named end closes the latest slice of that name',
  [B('a', 0), B('a', 1), E('a', 2), E('a', 5)],
  ['a 0 5', '>a 1 1'],
);
shows(
  'ends that cross keep their own times',
  [B('a', 0), B('b', 1), E('a', 9), E('b', 10)],
  ['a 0 9', 'b 1 9'],
);
shows(
  'an end of an unknown name closes a slice that has no other',
  [B('a', 0), E('done', 4), X('later', 10, 1)],
  ['a 0 4', 'later 10 1'],
);
shows(
  'an end of an unknown name yields to the right one',
  [B('a', 0), E('other', 4), E('a', 8)],
  ['a 0 8'],
);
shows(
  'threads do not close slices of one another',
  [B('a', 0), B('b', 1, { tid: 2 }), E(undefined, 5), E(undefined, 9, { tid: 2 })],
  ['a 0 5', 'b 1 8'],
);
shows(
  'a complete event with no name or dur is (unnamed) and lasts its CPU time',
  [event('X', undefined, 3, { tdur: 4 })],
  ['(unnamed) 3 4'],
);
shows(
  'negative times move alike until none is left',
  [X('launch', -500, 500), X('build', 0, 100)],
  ['launch 0 500', 'build 500 100'],
);
shows(
  'times may be fractions, exponents or strings',
  [X('a', 0.001, 0.25), X('b', '12.5', '2'), X('c', new Exact('1.5e3'), new Exact('25E-1'))],
  ['a 0.001 0.25', 'b 12.5 2', 'c 1500 2.5'],
);
shows(
  'nanoseconds survive at epoch scale',
  [X('a', new Exact('1700000000000000.123'), 0.1), X('b', new Exact('1700000000000000.224'), 1)],
  ['a 0.123 0.1', 'b 0.224 1'],
  EPOCH_NS,
);
shows(
  'rounding invents no overlap',
  [X('a', 0.0006, 0.9996), X('b', 1.0002, 19245.283999999927)],
  ['a 0.001 0.999', 'b 1 19245.284'],
);

test('a slice that overlaps another keeps its times, on an extra lane of the thread', async (t) => {
  const outputs = await convert([X('a', 10, 20), X('b', 20, 20)]);
  await assertOutline(t, outputs, ['a 10 20', 'b 20 20']);
  await inPerfetto(t, outputs, ({ slices: [a, b] }) => {
    assert.deepEqual([a.tid, b.tid], [1, 1]);
    assert.notEqual(a.trackId, b.trackId);
  });
  const [main, lane] = (await readSpeedscope(outputs)).ofKind('thread');
  assert.doesNotMatch(main.name, /overlap/);
  assert.match(lane.name, /overlap/);
  assert.equal(lane.slices[0].name, 'b');
});

test('a stray end is counted, and is no rejection', async (t) => {
  const result = await convert([E('z', 0), B('a', 1), E('a', 4)]);
  assert.match(result.stderr, /\b1 .*end without a begin|end without a begin.* 1\b/);
  await assertOutline(t, result, ['a 1 3']);
  await inPerfetto(t, result, ({ lossMarkers }) => assert.deepEqual(lossMarkers, []));
});

test('a slice with no end is open in Perfetto, and in speedscope lasts as long as its process', async (t) => {
  const outputs = await convert([
    B('begin', 0),
    event('X', 'no-dur', 1, { tid: 2 }),
    X('negative', 2, -1, { tid: 3 }),
    X('latest', 10, 10, { tid: 4 }),
    X('elsewhere', 50, 50, { pid: 2 }),
  ]);
  const ended = ['latest 10 10', 'elsewhere 50 50'];
  await inPerfetto(t, outputs, ({ slices }) => {
    const open = ['begin 0 unfinished', 'no-dur 1 unfinished', 'negative 2 unfinished'];
    assert.deepEqual(outline(slices), [...open, ...ended]);
  });
  const { slices } = await readSpeedscope(outputs);
  assert.deepEqual(outline(slices), ['begin 0 20', 'no-dur 1 19', 'negative 2 18', ...ended]);
});

const DEPTH = 5000;
const levels = Array.from({ length: DEPTH }, (_, i) => i);

test('5,000 nested slices keep their times in both viewers', async (t) => {
  const outputs = await convert(levels.map((i) => X(`level${i}`, i, 2 * (DEPTH - i))));
  const expected = levels.map((i) => `level${i} ${i} ${2 * (DEPTH - i)}`);
  const flat = (slices) => outline(slices).map((line) => line.replace(/^>+/, ''));
  await inPerfetto(t, outputs, ({ slices }) => assert.deepEqual(flat(slices), expected));
  assert.deepEqual(flat((await readSpeedscope(outputs)).slices), expected);
});

test('5,000 begins with no end load, and the lanes say what moved', async (t) => {
  const outputs = await convert(levels.map((i) => B(`level${i}`, i)));
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.equal(slices.filter(({ tid, dur }) => tid === 1 && dur === -1n).length, DEPTH);
    assert.match(named(slices, 'level1000').track, /deeper/);
  });
  const file = await readSpeedscope(outputs);
  assert.equal(file.slices.length, DEPTH - 1, 'all but the last, which has no length');
  assert.match(file.ofKind('thread').at(-1).name, /deeper/);
});

test('thread CPU time reaches Perfetto from complete events and from pairs', async (t) => {
  const outputs = await convert([
    X('complete', 0, 10, { tts: 100, tdur: 4.5 }),
    B('pair', 20, { tts: 110 }),
    E('pair', 30, { tts: 117 }),
    X('unmeasured', 40, 10),
  ]);
  await inPerfetto(t, outputs, ({ slices }) => {
    const cpuTimes = slices.map((slice) => slice.threadDur);
    assert.deepEqual(cpuTimes, [4500n, 7000n, null]);
  });
});
