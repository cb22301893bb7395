// Flows with several ends, and flows whose ends lie in different files.

import assert from 'node:assert/strict';
import test from 'node:test';
import { convert, convertFiles } from './support/cli.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { B, E, event, onWallClock, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';

/** A slice on a thread of its own, with a flow point in it. */
const point = (ph, name, ts, id = 1) => [
  X(name, ts, 10, { tid: ts + 1 }),
  event(ph, 'go', ts + 1, { cat: 'c', id, tid: ts + 1, bp: 'e' }),
];

const arrowsOf = (trace) =>
  trace
    .arrows()
    .map(({ from, to }) => `${from.name} ${to.name}`)
    .sort();

const assertArrows = (t, outputs, expected) =>
  inPerfetto(t, outputs, (trace) => assert.deepEqual(arrowsOf(trace), expected));

test('each finish of a flow gets an arrow, until its id starts another', async (t) => {
  const converted = await convert([
    ...point('s', 'send', 0),
    ...point('f', 'a', 20),
    ...point('f', 'b', 40),
    ...point('s', 'again', 60),
    ...point('t', 'relay', 80),
    ...point('f', 'c', 100),
    ...point('f', 'd', 120),
  ]);
  const expected = ['again relay', 'relay c', 'relay d', 'send a', 'send b'];
  await assertArrows(t, converted, expected);
  await assertArrows(t, await convertFiles([converted.perfetto]), expected);
});

test('an arrow into a slice that never ends is drawn, whichever began first', async (t) => {
  const into = (name, id, ts) => [
    B(name, ts, { tid: 900 + id }),
    event('f', 'go', 60, { cat: 'c', id, tid: 900 + id, bp: 'e' }),
  ];
  const converted = await convert([
    ...point('s', 'a', 20, 1),
    ...into('earlier', 1, 0),
    ...point('s', 'b', 40, 2),
    ...into('at once', 2, 60),
  ]);
  await assertArrows(t, converted, ['a go', 'b at once']);
});

const SEGMENTS = [
  [
    ...point('s', 'chain', 0, 1),
    ...point('s', 'fan', 20, 2),
    ...point('f', 'fan1', 40, 2),
    ...point('f', 'early', 500, 3),
    ...point('s', 'first', 60, 4),
    ...point('s', 'never', 80, 5),
    X('post', 100, 10, { tid: 900, bind_id: 6, flow_out: true }),
    B('outer', 0, { tid: 901 }),
    B('inner', 1, { tid: 901 }),
  ],
  [
    ...point('t', 'step', 200, 1),
    ...point('f', 'once', 220, 4),
    ...point('s', 'second', 240, 4),
    ...point('f', 'orphan', 260, 7),
    E('inner', 600, { tid: 901 }),
    event('s', 'go', 610, { cat: 'c', id: 8, tid: 901 }),
    E('outer', 620, { tid: 901 }),
  ],
  [
    ...point('f', 'last', 300, 1),
    ...point('f', 'fan2', 320, 2),
    ...point('s', 'late', 340, 3),
    ...point('f', 'twice', 360, 4),
    X('run', 380, 10, { tid: 902, bind_id: 6, flow_in: true }),
    ...point('f', 'after', 700, 8),
  ],
];

async function sendSegments(t, formats) {
  const daemon = await startControlled(t, { look_back: '0', outputs: [{ dir: 'out', formats }] });
  for (const [i, events] of SEGMENTS.entries()) {
    if (i > 0) await daemon.flush();
    await daemon.send(onWallClock(events));
  }
  return daemon;
}

const JOINED = [
  'chain step',
  'fan fan1',
  'fan fan2',
  'first once',
  'late early',
  'outer after',
  'post run',
  'second twice',
  'step last',
];

test('arrows that cross rotations are back when Chrome files are joined', async (t) => {
  const daemon = await sendSegments(t, ['chrome']);
  await assertArrows(t, await snapshot(daemon, '--last', '1m'), JOINED);
  await daemon.stop();
  await assertArrows(t, await convertFiles([daemon.out]), JOINED);
});

test('arrows that cross rotations are back when Perfetto files are joined', async (t) => {
  const daemon = await sendSegments(t);
  const taken = await snapshot(daemon, '--last', '1m');
  const segments = await daemon.stop();
  const files = segments.map(({ perfetto }) => perfetto);

  await assertArrows(t, taken, JOINED);
  await assertArrows(t, await convertFiles([daemon.out]), JOINED);
  await assertArrows(t, await convertFiles([...files].reverse()), JOINED);
  await assertArrows(t, await convertFiles(files.slice(1)), [
    'outer after',
    'second twice',
    'step last',
  ]);
  await inPerfetto(t, segments, (...traces) =>
    assert.deepEqual(traces.map(arrowsOf), [['fan fan1'], [], []]),
  );
});
