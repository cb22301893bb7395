// Streams on the monotonic clock, and what becomes of them when the wall clock is set.

import assert from 'node:assert/strict';
import test from 'node:test';
import { named } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, event, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';
import { steppedClock } from './support/stepped-clock.mjs';

const monotonicUs = () => Number(process.hrtime.bigint() / 1000n);
const ASYNC = { cat: 'c', id: 1 };

const assertNear = ({ name, ts }, ms) =>
  assert.ok(Math.abs(Number(ts / 1_000_000n) - ms) < 120_000, `${name} is at ${ts}, not ${ms}`);

/** Writes, and waits until the daemon has read it: a later connection has had its receipt. */
async function deliver(daemon, connection, events) {
  await connection.write(events);
  await daemon.send('');
}

for (const seconds of [3600, -3600]) {
  for (const rotates of [false, true]) {
    const where = rotates ? 'between rotations' : 'alone';
    test(`a step of ${seconds} s ${where} moves later events, and no open slice`, async (t) => {
      const clock = steppedClock();
      const daemon = await startDaemon(t, { wrapper: clock.wrapper });
      const connection = await connect(daemon.address);
      const start = monotonicUs();
      const began = clock.now();
      const send = async (...events) => {
        await deliver(daemon, connection, events);
        if (rotates) await daemon.rotate();
      };

      await send(
        B('long', start),
        event('b', 'async', start, ASYNC),
        B('ends first', start + 1),
        X('before', start + 10, 10),
        event('s', 'go', start + 11, ASYNC),
      );
      clock.step(seconds);
      await send(
        E(undefined, start + 100),
        B('after', start + 200),
        event('f', 'go', start + 201, { ...ASYNC, bp: 'e' }),
      );
      await send(E(undefined, start + 300));
      await connection.finish();
      await daemon.send([E(undefined, start + 2000), event('e', 'async', start + 2000, ASYNC)]);
      const segments = await daemon.stop();

      const lengths = { long: 2000, async: 2000, 'ends first': 99, before: 10, after: 100 };
      const assertLengths = (...traces) => {
        const sums = {};
        for (const { name, dur } of traces.flatMap(({ slices }) => slices)) {
          sums[name] = (sums[name] ?? 0) + Number(dur) / 1000;
        }
        assert.deepEqual(sums, lengths);
      };
      await inPerfetto(t, segments, assertLengths);
      await inPerfetto(t, await convertFiles([daemon.out]), (trace) => {
        assertLengths(trace);
        assertNear(named(trace.slices, 'long'), began);
        assertNear(named(trace.slices, 'after'), clock.now());
        // Perfetto draws no arrow back in time.
        if (seconds > 0) assert.equal(trace.arrows()[0].from.name, 'before');
      });
    });
  }
}

test('a begin and an end without times keep their distance across a step', async (t) => {
  const clock = steppedClock();
  const daemon = await startDaemon(t, { wrapper: clock.wrapper });
  await daemon.send([B('long')]);
  clock.step(-3600);
  await daemon.send([E('long')]);
  await daemon.stop();
  await inPerfetto(t, await convertFiles([daemon.out]), ({ slices: [{ dur }] }) => {
    assert.ok(dur > 0n && dur < 120_000_000_000n, `it lasts ${dur} ns`);
  });
});

test('a stream whose first slice began long ago and ends now is shifted', async (t) => {
  const daemon = await startDaemon(t);
  const end = monotonicUs();
  const start = Math.floor(end / 8);
  await daemon.send([X('long', start, end - start), X('short', end, 1)]);
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assertNear(named(slices, 'short'), Date.now());
    assertNear(named(slices, 'long'), Date.now() - (end - start) / 1000);
  });
});
