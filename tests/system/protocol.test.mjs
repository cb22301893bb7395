// The wire protocol: receipts, events typed by hand, clocks, and many senders at once.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertEachOnce, assertOutline, named } from './support/assertions.mjs';
import { startDaemon } from './support/daemon.mjs';
import { EPOCH_NS, ndjson, numbered, onWallClock, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';

// Far more than two readings of a clock differ by, and far less than a wrong clock is off.
const SLACK_NS = 1_000_000_000n;
const wallClockNs = () => BigInt(Date.now()) * 1_000_000n;

function assertBetween(ns, earliest, latest) {
  const near = earliest - SLACK_NS <= ns && ns <= latest + SLACK_NS;
  assert.ok(near, `${ns} is from ${earliest} to ${latest}`);
}

test('a receipt counts its own connection only', async (t) => {
  const daemon = await startDaemon(t);
  assert.deepEqual(await daemon.send(numbered('a', 3)), { received: 3, rejected: 0 });
  assert.deepEqual(await daemon.send('{"name":"b"}\n{"name"'), { received: 2, rejected: 1 });
  assert.deepEqual(await daemon.send(''), { received: 0, rejected: 0 });
});

test('a name is a whole event, and a dur makes it a slice that ends now', async (t) => {
  const daemon = await startDaemon(t);
  const hourUs = 3_600_000_000;
  const before = wallClockNs();
  await daemon.send(`{"name":"deploy"}\n{"name":"backup","dur":${hourUs}}\n`);
  const after = wallClockNs();

  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assert.equal(named(slices, 'deploy').dur, 0n);
    assert.equal(named(slices, 'backup').dur, BigInt(hourUs) * 1000n);
    for (const { ts, dur, pid } of slices) {
      assertBetween(ts + dur, before, after);
      assert.equal(pid, process.pid);
    }
  });
});

test('an event is taken as soon as it is whole, with the connection still open', async (t) => {
  const daemon = await startDaemon(t, { args: ['--rotate', '50ms'] });
  const connection = await connect(daemon.address);
  await connection.write('{"name":"first","dur":1}\n');
  await daemon.untilSegments(1);
  await assertEachOnce(t, daemon.segments(), [{ name: 'first' }]);
});

test("a stream on this host's monotonic clock moves onto the wall clock as a whole", async (t) => {
  const daemon = await startDaemon(t);
  const before = wallClockNs();
  const nowUs = Number(process.hrtime.bigint() / 1000n);
  const after = wallClockNs();
  await daemon.send([X('a', nowUs, 10), X('b', nowUs - 5_000_000, 10, { tid: 2 })]);

  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices: [b, a] }) => {
    assertBetween(a.ts, before, after);
    assert.equal(a.ts - b.ts, 5_000_000_000n);
  });
});

test('a stream on the wall clock keeps its times', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send(onWallClock([X('a', 5, 10)]));
  await assertOutline(t, await daemon.stopWithOneSegment(), ['a 5 10'], EPOCH_NS);
});

test('a stream in epoch milliseconds gets one hint', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send([X('a', Date.now(), 1), X('b', Date.now() + 1, 1)]);
  await daemon.stop();
  assert.equal(daemon.stderr.match(/milliseconds/g)?.length, 1, daemon.stderr);
});

test('200 connections with their lines interleaved lose and repeat nothing', async (t) => {
  const daemon = await startDaemon(t);
  const streams = [];
  for (let tid = 1; tid <= 200; tid++) {
    const events = numbered(`t${tid}-`, 20, { tid });
    streams.push({ events, text: ndjson(events), connection: await connect(daemon.address) });
  }

  const step = 97; // No multiple of a line, so that nearly every write ends inside one.
  for (let at = 0; at < streams.at(-1).text.length; at += step) {
    for (const { connection, text } of streams) await connection.write(text.slice(at, at + step));
  }
  for (const { connection } of streams) {
    assert.deepEqual(await connection.finish(), { received: 20, rejected: 0 });
  }
  const sent = streams.flatMap((stream) => stream.events);
  await assertEachOnce(t, await daemon.stop(), sent);
});

test('a sender that stalls in a line, or one that never pauses, holds up no other', async (t) => {
  const daemon = await startDaemon(t);
  const [stalled, flooding] = [await connect(daemon.address), await connect(daemon.address)];
  await stalled.write('{"name":"sta');

  const batch = numbered('flood', 2000);
  const text = ndjson(batch);
  let served = false;
  const flood = async () => {
    let received = 0;
    for (; !served; received += batch.length) {
      await flooding.write(text);
      await new Promise(setImmediate);
    }
    assert.deepEqual(await flooding.finish(), { received, rejected: 0 });
  };
  const quiet = async () => {
    const receipt = await daemon.send('{"name":"quiet"}\n').finally(() => (served = true));
    assert.deepEqual(receipt, { received: 1, rejected: 0 });
  };
  await Promise.all([flood(), quiet()]);

  await stalled.write('lled"}\n');
  assert.deepEqual(await stalled.finish(), { received: 1, rejected: 0 });
});

test('a sender may leave without its receipt', async (t) => {
  const daemon = await startDaemon(t, { args: ['--rotate', '50ms'] });
  const events = numbered('n', 2);
  const hasty = await connect(daemon.address);
  await hasty.write([events[0]]);
  hasty.socket.destroy();
  await daemon.untilSegments(1);

  await daemon.send([events[1]]);
  await assertEachOnce(t, await daemon.stop(), events);
});
