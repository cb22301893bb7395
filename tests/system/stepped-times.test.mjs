// The times of a busy thread and of many async slices are written to Perfetto as steps. They stay
// exact.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { assertHolds, assertSameLines } from './support/assertions.mjs';
import { convert, convertFiles } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, EPOCH_NS, event, onWallClock, X } from './support/events.mjs';
import { dump } from './support/formats.mjs';
import { Exact } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Random } from './support/random.mjs';
import { toNs } from './support/reference.mjs';

/** The events from which a thread is stepped. */
const BUSY = 2000;

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

function us(ns) {
  const size = BigInt(ns < 0 ? -ns : ns);
  return new Exact(`${ns < 0 ? '-' : ''}${size / 1000n}.${String(size % 1000n).padStart(3, '0')}`);
}

/** Parents that each hold a child and an instant. `extra(i)` gives the ns to add to a time. */
function busyThread(tid, originNs, extra) {
  return times(Math.ceil(BUSY / 3), (i) => {
    const at = (offsetUs) => originNs + BigInt((20 * i + offsetUs) * 1000 + extra(i));
    const [start, childStart, childEnd, instant, end] = [0, 2, 4, 6, 8].map(at);
    const more = { tid, cat: `cat${i % 3}`, args: { [`key${tid}`]: `a repeated text ${i % 5}` } };
    return [
      X(`parent${i % 7}`, us(start), us(end - start), more),
      X(`child of ${tid}`, us(childStart), us(childEnd - childStart), { tid }),
      event('i', 'instant', us(instant), { tid }),
    ];
  }).flat();
}

/** A thread for each way to mix whole and fractional microseconds, between two quiet ones. */
function threadsFrom(originNs) {
  const random = new Random(1);
  const fraction = () => random.between(1, 999);
  const quiet = (tid) => X('parent3', us(originNs), 5, { tid, cat: 'cat2', args: { key2: tid } });
  return [
    quiet(1),
    ...[
      () => 0,
      fraction,
      (i) => (i && random.between(0, 1) ? fraction() : 0),
      (i) => (i ? 0 : fraction()),
      (i) => (i ? 500 : 0),
    ].flatMap((extra, n) => busyThread(2 + n, originNs, extra)),
    quiet(9),
  ];
}

/** How often a file starts a sequence's own clock: id 64, at 0, incremental. */
const steppedCount = ({ perfetto }) =>
  fs.readFileSync(perfetto, 'latin1').split('\x08\x40\x10\x00\x18\x01').length - 1;

const place = (tid, name, ts, dur) => `${tid} ${name} ${ts} ${dur}`;
const placesIn = (slices) => slices.map((s) => place(s.tid, s.name, s.ts, s.dur));
const placesOf = (events, shiftNs = 0n) =>
  events.map((e) => place(e.tid, e.name, toNs(e.ts) + shiftNs, toNs(e.dur ?? 0)));

/** The outputs, and what our own reader makes of them. */
async function andReadBack(outputs) {
  return [outputs, await convertFiles(['--strict', outputs.perfetto])];
}

for (const [name, originNs] of Object.entries({ zero: 0n, 'the wall clock': EPOCH_NS })) {
  test(`whole, fractional and mixed times from ${name} are exact`, async (t) => {
    const events = threadsFrom(originNs);
    const [outputs, again] = await andReadBack(await convert(events));
    assert.equal(steppedCount(outputs), 5);
    await assertHolds(t, outputs, events);
    await assertHolds(t, again, events);
  });
}

test('negative times move together, by whole microseconds or not', async (t) => {
  for (const originNs of [-5_000_000n, -5_000_250n]) {
    const events = [...threadsFrom(originNs), ...busyThread(10, 0n, () => 0)];
    const both = await andReadBack(await convert(events));
    assert.equal(steppedCount(both[0]), 6);
    await inPerfetto(t, both, (...traces) => {
      for (const { slices } of traces) {
        const shiftNs = slices[0].ts - originNs;
        assertSameLines(placesIn(slices), placesOf(events, shiftNs));
      }
    });
  }
});

test('a thread is stepped from its 2,000th event, and a step may take years', async (t) => {
  const thread = (tid, count) => times(count, (i) => X('a', i * 1e12, 1, { tid }));
  const events = [...thread(1, BUSY - 1), ...thread(2, BUSY)];
  const both = await andReadBack(await convert(events));
  assert.equal(steppedCount(both[0]), 1);
  await inPerfetto(t, both, (...traces) =>
    traces.forEach(({ slices }) => assertSameLines(placesIn(slices), placesOf(events))),
  );
});

test('begins and ends at one time keep their order, whether they are steps or not', async (t) => {
  const events = times(BUSY / 2, (i) => {
    const [start, end] = [i, i + 1].map((n) => 10 * n + (n % 3 === 2 ? 0.5 : 0));
    return [X('inner', start, end - start), X('outer', start, end - start)];
  }).flat();
  await inPerfetto(t, await andReadBack(await convert(events)), (...traces) => {
    for (const { slices } of traces) {
      assertSameLines(placesIn(slices), placesOf(events));
      assert.ok(slices.every((s) => s.depth === (s.name === 'inner' ? 1 : 0)));
    }
  });
});

test('the other lanes of a busy thread keep their own times', async (t) => {
  const events = [
    B('unfinished', 0),
    ...busyThread(1, 1000n, () => 0),
    X('crossing', 4, 20.5),
    event('b', 'async', 7, { id: 1, cat: 'net' }),
    event('e', 'async', 9.25, { id: 1, cat: 'net' }),
    event('i', 'of the process', 11, { s: 'p' }),
    event('i', 'global', 12, { s: 'g' }),
    event('C', 'heap', 13.5, { args: { used: 3 } }),
  ];
  const outputs = await convert(events);
  assert.equal(steppedCount(outputs), 1);
  await assertHolds(t, outputs, events, {
    alsoInPerfetto: (trace) => assert.equal(trace.counters()[0].ts, 13_500n),
  });
});

test('arrows and CPU times hold between busy and quiet threads', async (t) => {
  const hop = (tid, i, offset, flow) =>
    X(`${tid}.${i}`, 20 * i + offset + (i % 4 === 3 ? 0.125 : 0), 3, {
      tid,
      tts: 10 * i,
      tdur: 1 + (i % 2) / 4,
      bind_id: i + 1,
      ...flow,
    });
  const receiverOf = (i) => (i % 100 ? 1 : 3);
  const count = BUSY + 100;
  const events = times(count, (i) => [
    hop(2, i, 0, { flow_out: true }),
    hop(receiverOf(i), i, 5, { flow_in: true }),
  ]).flat();
  const both = await andReadBack(await convert(events));
  assert.equal(steppedCount(both[0]), 2);
  await inPerfetto(t, both, (...traces) => {
    for (const trace of traces) {
      assertSameLines(placesIn(trace.slices), placesOf(events));
      assertSameLines(
        trace.slices.map((s) => `${s.name} ${s.threadDur}`),
        events.map((e) => `${e.name} ${toNs(e.tdur)}`),
      );
      assertSameLines(
        trace.arrows().map(({ from, to }) => `${from.name} ${to.name}`),
        times(count, (i) => `2.${i} ${receiverOf(i)}.${i}`),
      );
    }
  });
});

test('CPU times are exact when they go back, are finer than the times, or are huge', async (t) => {
  const cpuOf = [
    (i) => ({ tts: 10 * i, tdur: 12 }),
    (i) => ({ tts: 10 * i + (i % 3) / 4, tdur: (i % 5) / 2 }),
    (i) => (i % 2 ? { tts: 10 * i, tdur: 3 } : {}),
    (i) => ({ tts: i % 9 === 1 ? 2 ** 45 : 10 * i + 1, tdur: i % 9 === 1 ? 0 : 3 }),
  ];
  const events = [0, 0.125].flatMap((offset, n) =>
    cpuOf.flatMap((cpu, m) =>
      times(BUSY, (i) => X(`${i}`, 20 * i + offset, 15, { tid: 10 * n + m + 1, ...cpu(i) })),
    ),
  );
  events.push(X('crossing', 10, 15, { tid: 1, tts: 7, tdur: 9 }));
  const both = await andReadBack(await convert(events));
  assert.equal(steppedCount(both[0]), 8);
  const ns = (value) => (value === undefined ? null : toNs(value));
  await inPerfetto(t, both, (...traces) => {
    for (const { query } of traces) {
      const rows = query(`select tid, s.name, thread_ts, thread_dur from slice s
        join thread_track k on k.id = s.track_id join thread using (utid)`);
      assertSameLines(
        rows.map((row) => place(row.tid, row.name, row.thread_ts, row.thread_dur)),
        events.map((e) => place(e.tid, e.name, ns(e.tts), ns(e.tdur))),
      );
    }
  });
});

test('a slice with large args keeps its times, on a busy thread and a quiet one', async (t) => {
  const args = { list: times(400, (i) => `${i}`.padEnd(1000, '.')) };
  const events = [
    ...times(BUSY, (i) => X('small', 10 * i, 5, { tid: 1, tts: 4 * i, tdur: 2 })),
    ...[1, 2].map((tid) => X('large', 106, 3, { tid, tts: 42, tdur: 1, args })),
  ];
  await inPerfetto(t, await andReadBack(await convert(events)), (...traces) => {
    for (const { slices } of traces) {
      assertSameLines(placesIn(slices), placesOf(events));
      const large = slices.filter((s) => s.name === 'large');
      assert.deepEqual(
        large.map((s) => [s.threadDur, s.args['list[399]']]),
        times(2, () => [1000n, args.list[399]]),
      );
    }
  });
});

test('async lanes share a stepped sequence, whose clock starts again for each', async (t) => {
  const [lanes, perLane] = [30, 60];
  const extras = [() => 0, (i) => 1 + (i % 999), (i) => (i % perLane > 20 ? 250 : 0)];
  const slices = extras.flatMap((extra, n) =>
    times(lanes * perLane, (i) => {
      const startNs = EPOCH_NS + BigInt((i % perLane) * 100_000 + extra(i));
      const lane = Math.floor(i / perLane);
      return { pid: n + 1, id: i, name: `op${i % 4}`, startNs: startNs + BigInt(lane * 1000) };
    }),
  );
  const events = slices.flatMap(({ name, startNs, ...ids }) => [
    event('b', name, us(startNs), { ...ids, cat: 'net', args: { host: `a repeated ${name}` } }),
    event('e', name, us(startNs + 50_000n), { ...ids, cat: 'net' }),
  ]);
  const both = await andReadBack(await convert(events));
  assert.ok(steppedCount(both[0]) > lanes);
  await inPerfetto(t, both, (...traces) => {
    for (const trace of traces) {
      assertSameLines(
        trace.slices.map((s) => `${place(s.pid, s.name, s.ts, s.dur)} ${s.args.host}`),
        slices.map((s) => `${place(s.pid, s.name, s.startNs, 50_000)} a repeated ${s.name}`),
      );
    }
  });
});

test('a slice that rotation cuts on a busy thread adds up, and is joined again', async (t) => {
  const daemon = await startDaemon(t);
  const parts = times(3, (n) =>
    busyThread(1, EPOCH_NS + BigInt(n + 1) * 20_000_000n, (i) => (n === 1 && i ? 333 : 0)),
  );
  const [begin, end] = onWallClock([B('long', 7), E('long', 100_007)]);
  for (const events of [[begin, ...parts[0]], parts[1], [...parts[2], end]]) {
    await daemon.send(events);
    await daemon.rotate();
  }
  const segments = await daemon.stop();
  assert.deepEqual(segments.map(steppedCount), [1, 1, 1]);

  await inPerfetto(t, segments, (...traces) => {
    let reachedNs = EPOCH_NS + 7000n;
    for (const [n, { slices }] of traces.entries()) {
      const [piece, ...rest] = slices;
      assert.deepEqual([piece.name, piece.ts], ['long', reachedNs]);
      reachedNs += piece.dur;
      assertSameLines(placesIn(rest), placesOf(parts[n]));
    }
    assert.equal(reachedNs, EPOCH_NS + 100_007_000n);
  });
  const { events } = await dump(daemon.out, '--filter', "name == 'long'");
  const joined = events.filter((e) => e.ph !== 'M');
  assert.deepEqual(placesOf(joined), placesOf([{ ...begin, dur: 100_000 }]));
});
