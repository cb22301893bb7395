// Seeded properties: random slices, in any order and any chunks, come back exactly.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds, assertOutline, outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, EPOCH_NS, event, ndjson, X } from './support/events.mjs';
import { Exact } from './support/json.mjs';
import { Random, seeds } from './support/random.mjs';
import { connect } from './support/sender.mjs';

const us = (ns) => new Exact(`${ns / 1000n}.${String(ns % 1000n).padStart(3, '0')}`);

/**
 * Slices within `from` to `to` nanoseconds. Siblings often touch, and children often share a start
 * or an end with their parent, but never both: that nesting would depend on the order sent.
 */
function forest(random, from, to, depth = 0) {
  const slices = [];
  const gap = () => random.pick([0, 0, random.between(1, 20)]);
  for (let start = from + gap(); to - start > 1 && depth < 6; start += gap()) {
    const length = random.between(1, Math.ceil((to - start) / 2));
    const end = start > from && random.between(0, 5) === 0 ? to : start + length;
    slices.push({ ts: EPOCH_NS + BigInt(start), dur: BigInt(end - start), depth });
    slices.push(...forest(random, start, end, depth + 1));
    start = end;
  }
  return slices;
}

/** Intervals on a coarse grid, so that they tie, overlap and have no length. */
const tangle = (random, count) =>
  Array.from({ length: count }, () => ({
    ts: EPOCH_NS + BigInt(random.between(0, 200) * 250),
    dur: BigInt(random.between(0, 12) * 250),
  }));

const complete = ({ name, ts, dur }, more) => [X(name, us(ts), us(dur), more)];
const pair = ({ name, ts, dur }, more) => [B(name, us(ts), more), E(name, us(ts + dur), more)];
const asyncPair = ({ name, ts, dur }, more) => [
  event('b', name, us(ts), { ...more, id: name }),
  event('e', name, us(ts + dur), { ...more, id: name }),
];

for (const seed of seeds(4)) {
  test(`a shuffled forest comes back with its nesting (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const slices = [1, 2, 3]
      .flatMap((tid) => forest(random, 0, 20_000).map((slice) => ({ ...slice, tid })))
      .map((slice, i) => ({ ...slice, name: `s${i}` }));
    const events = slices.flatMap((s) => random.pick([complete, pair])(s, { tid: s.tid }));

    const outputs = await convert(random.shuffled(events));
    await assertOutline(t, outputs, outline(slices, EPOCH_NS), EPOCH_NS);
  });

  test(`overlapping slices streamed in random chunks keep their values (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const groups = tangle(random, 1000).map((slice, i) => {
      const more = { pid: random.between(1, 2), tid: random.between(1, 2), args: { i, é: '🔥' } };
      return random.pick([complete, pair, asyncPair])({ ...slice, name: `s${i}` }, more);
    });
    const events = random.shuffled(groups).flat();

    const daemon = await startDaemon(t);
    const connection = await connect(daemon.address);
    const bytes = Buffer.from(ndjson(events));
    for (let at = 0; at < bytes.length;) {
      await connection.write(bytes.subarray(at, (at += random.between(1, 300))));
    }
    assert.deepEqual(await connection.finish(), { received: events.length, rejected: 0 });
    await assertHolds(t, await daemon.stopWithOneSegment(), events);
  });
}
