// A full or failing disk makes senders wait, loses nothing, and needs no help once it is well.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { segmentsIn } from './support/configured.mjs';
import { failedCalls, unlessStrace } from './support/failed-calls.mjs';
import {
  breakDir,
  completed,
  flushed,
  logLines,
  startObserved,
  statusOf,
  untilStatus,
} from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { assertSequences, sendSequence } from './support/sequences.mjs';
import { needsSmallDisk, smallDisk } from './support/small-disk.mjs';

const FLOOD = 100_000;
const SPOOL_MIB = 2;
const limits = { spool: `${SPOOL_MIB}MiB` };

/** As startObserved, for a daemon whose `untilRetried` waits for a failed write to be repeated. */
async function startWatched(t, config, { wrapper = [] } = {}) {
  const failed = failedCalls('%file,write,pwrite64,fallocate');
  const daemon = await startObserved(t, config, { wrapper: [...wrapper, ...failed.wrapper] });
  daemon.untilRetried = async () => {
    const [toSpool, toOthers] = [
      /\.segment.* ENOSPC/,
      /^(?!.*\.segment).* (ENOSPC|ENOTDIR|EEXIST)/,
    ];
    const { spool, outputs } = await untilStatus(
      daemon,
      (s) => s.spool.error ?? s.outputs[0].error,
    );
    if (spool.error) await failed.untilRetried(toSpool);
    if (outputs[0].error) await failed.untilRetried(toOthers);
  };
  return daemon;
}

/** Floods a daemon that cannot write, and calls `repair` once the sender has been kept waiting. */
async function floodUntilRepaired(daemon, repair) {
  let isAnswered = false;
  const sent = sendSequence(daemon, 'flood', FLOOD).finally(() => (isAnswered = true));
  await untilStatus(daemon, ({ spool }) => spool.senders_paused);
  await daemon.untilRetried();
  const waiting = await statusOf(daemon);
  assert.ok(!isAnswered && waiting.events.received < FLOOD, 'the sender waits');
  await repair(waiting);
  await sent;
  await untilStatus(daemon, ({ outputs }) => outputs.every((output) => !output.error));
  await flushed(daemon);
  assertWithinBound(daemon.peakMiB());
}

/** Resolves to a daemon with its output on `disk`, and by default its spool too. */
async function startOn(t, disk, config) {
  const dir = path.join(disk.dir, 'out');
  const daemon = await startWatched(t, completed({ outputs: [{ dir }], ...config }), disk);
  return Object.assign(daemon, { out: disk.outside(dir) });
}

async function startWithOneBroken(t, config) {
  const outputs = ['healthy', 'broken'].map((name) => ({ dir: path.join(scratchDir(), name) }));
  const daemon = await startObserved(t, completed({ outputs, ...config }));
  return { daemon, broken: outputs[1].dir, repair: breakDir(outputs[1].dir) };
}

// Each spends most of its time waiting.
describe('disks', { concurrency: true, skip: unlessStrace }, () => {
  for (const [what, config] of [
    ['the spool and the output', {}],
    ['the output alone', { state: scratchDir(), limits }],
  ]) {
    test(`the disk of ${what} fills, and then is freed`, needsSmallDisk, async (t) => {
      const disk = await smallDisk(t, 48);
      const daemon = await startOn(t, disk, config);
      await sendSequence(daemon, 'before', 1000);
      await flushed(daemon);
      disk.fill();
      await floodUntilRepaired(daemon, async (status) => {
        assert.match(status.spool.error ?? status.outputs[0].error, /No space/);
        assert.equal(daemon.files().length, 2, 'no half-written file has a name');
        await assertSequences(t, daemon.segments(), { before: 1000 });
        disk.free();
      });
      const complaints = logLines(daemon, /No space/);
      assert.ok(complaints.length > 0, 'it says so');
      for (const kind of [/the spool/, /events are kept/]) {
        assert.ok(complaints.filter((line) => kind.test(line)).length <= 1, daemon.stderr);
      }
      await assertSequences(t, await daemon.stop(), { before: 1000, flood: FLOOD });
    });
  }

  test('after a kill it starts on a full disk, and recovers later', needsSmallDisk, async (t) => {
    const disk = await smallDisk(t, 16);
    const killed = await startOn(t, disk);
    await sendSequence(killed, 'before', 5000);
    await killed.kill();
    disk.fill();
    const daemon = await startOn(t, disk);
    await untilStatus(daemon, ({ spool, outputs }) => spool.error ?? outputs[0].error);
    disk.free();
    await daemon.untilSegments(1);
    await sendSequence(daemon, 'after', 10);
    await assertSequences(t, await daemon.stop(), { before: 5000, after: 10 });
  });

  test('with its only output stalled, the spool keeps to its budget', async (t) => {
    const daemon = await startWatched(t, completed({ state: scratchDir(), limits }));
    const repair = breakDir(daemon.out);
    await floodUntilRepaired(daemon, () => {
      const { state } = daemon.config;
      const sizes = fs.readdirSync(state).map((name) => fs.statSync(path.join(state, name)).size);
      const bytes = sizes.reduce((sum, size) => sum + size);
      // It is passed by the segment that reaches it, and by the room left for quiet senders.
      assert.ok(bytes <= (2 * SPOOL_MIB) << 20, `${bytes} bytes in the spool`);
      assert.equal(logLines(daemon, /cannot write/).length, 1, daemon.stderr);
      repair();
    });
    await assertSequences(t, await daemon.stop(), { flood: FLOOD });
  });

  test('a broken output stops no other, and catches up when it is repaired', async (t) => {
    const { daemon, broken, repair } = await startWithOneBroken(t);
    for (const name of ['a', 'b']) {
      await sendSequence(daemon, name, 100);
      await daemon.rotate();
    }
    const { outputs } = await untilStatus(daemon, (status) => status.outputs[1].error);
    assert.equal(outputs[1].segments_behind, 2);
    repair();
    await untilStatus(daemon, (status) => status.outputs[1].segments_behind === 0);
    await assertSequences(t, await daemon.stop(), { a: 100, b: 100 });
    await assertSequences(t, segmentsIn(daemon, broken), { a: 100, b: 100 });
    assert.equal(logLines(daemon, /cannot write/).length, 1, daemon.stderr);
  });

  test('an output that stays broken gives up its oldest segments, and counts them', async (t) => {
    const rotate = { size: '512KiB' }; // Half of the spool holds one such segment.
    const { daemon, broken, repair } = await startWithOneBroken(t, { limits, rotate });
    await sendSequence(daemon, 'flood', FLOOD);
    repair();
    await untilStatus(daemon, (status) => !status.outputs[1].error);
    const skipped = (await flushed(daemon)).outputs[1].segments_skipped;
    const segments = await daemon.stop();
    await assertSequences(t, segments, { flood: FLOOD });

    const names = (pairs) => pairs.map(({ perfetto }) => path.basename(perfetto));
    assert.ok(skipped > 0 && skipped < segments.length, `${skipped} of ${segments.length}`);
    assert.deepEqual(names(segmentsIn(daemon, broken)), names(segments.slice(skipped)));
    assert.equal(logLines(daemon, /loses its oldest/).length, 1, daemon.stderr);
  });
});
