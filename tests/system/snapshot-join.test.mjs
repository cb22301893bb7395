// A snapshot that joins finished files with the spool equals one that the spool alone gives.

import assert from 'node:assert/strict';
import test from 'node:test';
import { snapshot, startControlled } from './support/controlled.mjs';
import {
  B,
  E,
  event,
  onWallClock,
  processName,
  senderName,
  threadName,
  X,
} from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const async = (ph, name, ts, id) => event(ph, name, ts, { cat: 'net', id, tid: 7 });
const flow = (ph, ts, id, tid) => event(ph, 'go', ts, { cat: 'c', id, tid, bp: 'e' });
const counter = (ts, depth) => event('C', 'queue', ts, { args: { depth } });
const WEB = { pid: 'web', tid: 'loop' };
const FRAMES = ['main', 'work'].map((functionName, i) => ({
  id: i + 1,
  parent: i || undefined,
  callFrame: { functionName, url: 'file:///app.js', lineNumber: i, columnNumber: 2 },
}));
const samples = (ts, id) => [
  event('P', 'Profile', ts, { id, args: { data: {} } }),
  event('P', 'ProfileChunk', ts, {
    id,
    args: { data: { cpuProfile: { nodes: FRAMES, samples: [2, 1, 2] }, timeDeltas: [1, 1, 1] } },
  }),
];

const FINISHED = [
  processName('shop'),
  threadName('main'),
  B('outer twin', 0),
  B('inner twin', 0),
  B('again', 1),
  B('again', 1),
  B('', 2, { tid: 2 }),
  B('a\0b', 3, { tid: 2, args: { 'http.route': '/a' } }),
  B('hung', 4, { tid: 3 }),
  B('by name', 5, WEB),
  async('b', 'number', 6, 12),
  async('b', 'hex', 7, '0xc0'),
  async('b', 'text', 8, 'request-1'),
  X('from', 10, 5, { tid: 4 }),
  flow('s', 11, 1, 4),
  counter(20, 1),
];

// More slices with equal times than the join holds at once.
const TIED = Array.from({ length: 20 }, () =>
  X('tied', 200, 5, { args: { text: 'x'.repeat(60_000) } }),
);

const SPOOLED = [
  threadName('late name', { tid: 4 }),
  ...['child', 'parent', 'grandparent'].map((name) => X(name, 100, 5)),
  X('first', 106, 0),
  X('second', 106, 0),
  E('again', 110),
  E('again', 115),
  E('inner twin', 120),
  E('outer twin', 120),
  E('a\0b', 121, { tid: 2, args: { status: 200 } }),
  E('', 122, { tid: 2 }),
  B('hung too', 123, { tid: 3 }),
  E('by name', 124, WEB),
  async('b', 'in hex', 125, '0xc0'),
  async('e', 'in hex', 126, '0xc0'),
  async('e', 'number', 130, 12),
  async('e', 'hex', 131, '0xc0'),
  async('e', 'text', 132, 'request-1'),
  X('to', 140, 5, { tid: 4 }),
  flow('f', 141, 1, 4),
  flow('s', 142, 2, 4),
  X('on', 150, 5, { tid: 5, args: { 'http.route': '/b' } }),
  flow('f', 151, 2, 5),
  counter(160, 2),
  event('i', 'instant', 161, { s: 'p' }),
  ...samples(170, 1),
  ...TIED,
];

/** The first part is finished into a file, and the second stays in the spool. */
async function snapshotOf(t, config) {
  const daemon = await startControlled(t, config);
  await daemon.send([senderName('s'), ...onWallClock(FINISHED)]);
  await daemon.flush();
  await daemon.send([senderName('s'), ...onWallClock(SPOOLED)]);
  return snapshot(daemon);
}

const lines = (rows) => rows.map((row) => row.join(' ')).sort();
const contentOf = (trace) => ({
  slices: lines(
    trace.slices.map((s) => [
      ...[s.process, s.pid, s.thread, s.tid, s.name, s.ts, s.dur, s.depth],
      Object.entries(s.args).sort(),
    ]),
  ),
  arrows: lines(trace.arrows().map(({ from, to }) => [from.name, to.name])),
  samples: lines(trace.samples().map(({ ts, stack }) => [ts, stack])),
});

test('files of each joinable format and the spool join into what the spool alone gives', async (t) => {
  const taken = [await snapshotOf(t, {})];
  for (const format of ['perfetto', 'chrome', 'ndjson']) {
    taken.push(
      await snapshotOf(t, { look_back: '0', outputs: [{ dir: 'out', formats: [format] }] }),
    );
  }
  await inPerfetto(t, taken, (...traces) => {
    const [whole, ...joined] = traces.map(contentOf);
    assert.deepEqual(whole.arrows, ['from to', 'to on']);
    assert.equal(whole.samples.length, 3);
    for (const content of joined) assert.deepEqual(content, whole);
  });
});
