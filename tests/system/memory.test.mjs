// Input far larger than the memory bound passes through within it.

import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import test from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { startDaemon } from './support/daemon.mjs';
import { scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child } from './support/process.mjs';
import { connect } from './support/sender.mjs';

const COUNT = 1_000_000;

/** One endless line of over 80 MB, latest event first, so that all of it has to be sorted. */
function* backwardsTrace() {
  const batch = 10_000;
  yield '[';
  for (let first = COUNT - 1; first >= 0; first -= batch) {
    const times = Array.from({ length: batch }, (_, i) => 2 * (first - i));
    yield times
      .map(
        (ts) => `{"ph":"X","name":"step","cat":"memory,test","pid":1,"tid":1,"ts":${ts},"dur":1},`,
      )
      .join('');
  }
}

test('convert sorts a million events within 64 MiB', async (t) => {
  const child = new Child(TRACED, ['convert', '-', '-o', '-', '--to', 'perfetto']);
  // A process's peak goes with it, so look while it still has much to write.
  let peakMiB;
  const output = child.process.stdout;
  output.on('data', () => {
    if (output.bytesRead < COUNT * 10) peakMiB = child.peakMiB();
  });
  await pipeline(Readable.from(backwardsTrace()), child.process.stdin);

  const { status, stdout, stderr } = await child.ended;
  assert.equal(status, 0, stderr);
  assertWithinBound(peakMiB);
  await inPerfetto(t, { perfetto: scratchFile(stdout) }, ({ query }) => {
    const sql = 'select count(*) count, sum(ts) times from slice where dur = 1000 and depth = 0';
    assert.deepEqual(query(sql), [
      { count: BigInt(COUNT), times: BigInt(COUNT * (COUNT - 1)) * 1000n },
    ]);
  });
});

test('the daemon takes a million events to both formats within 64 MiB', async (t) => {
  const daemon = await startDaemon(t);
  const connection = await connect(daemon.address);
  for (const text of backwardsTrace()) await connection.write(text);
  assert.deepEqual(await connection.finish(), { received: COUNT, rejected: 0 });
  await daemon.rotate();
  assertWithinBound(daemon.peakMiB());
});

test('args of several MiB, which are written in parts, arrive whole', async (t) => {
  const rows = Array.from({ length: 20_000 }, (_, i) => ({ i, pair: [i / 4, `row ${i}`] }));
  const text = 'x'.repeat(300_000);
  const args = { first: 1, outer: { none: {}, inner: [rows, text, rows] }, last: true };
  const large = { ph: 'X', name: 'large', pid: 1, tid: 1, ts: 1, dur: 5, args };
  const inside = { ...large, name: 'inside', ts: 2, dur: 1, args: { pair: 7 } };
  const arrow = { name: 'arrow', cat: 'c', id: 1, pid: 1, tid: 1 };
  const daemon = await startDaemon(t);
  const connection = await connect(daemon.address);
  for (const event of [large, inside, { ...arrow, ph: 's', ts: 1 }, { ...arrow, ph: 'f', ts: 2 }]) {
    await connection.write(`${JSON.stringify(event)}\n`);
  }
  assert.deepEqual(await connection.finish(), { received: 4, rejected: 0 });
  const [segment] = await daemon.stop();

  await inPerfetto(t, segment, ({ query }) => {
    const sql = `select name, count(*) count, sum(int_value) sum
      from slice join args using (arg_set_id) group by name order by name`;
    const sum = 2 * rows.reduce((total, { i }) => total + i + (i % 4 ? 0 : i / 4), 0) + 2;
    assert.deepEqual(query(sql), [
      { name: 'inside', count: 1n, sum: 7n },
      { name: 'large', count: BigInt(6 * rows.length + 4), sum: BigInt(sum) },
    ]);
    assert.deepEqual(query('select count(*) count from flow'), [{ count: 1n }]);
  });
});
