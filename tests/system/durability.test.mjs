// What has a receipt survives a power cut, and nothing is freed on the strength of a failed sync.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { traced } from './support/cli.mjs';
import { diskFaults } from './support/disk-faults.mjs';
import { loopDisk, needsLoopDisk, seenFromOutside } from './support/loop-disk.mjs';
import {
  completed,
  flushed,
  launch,
  logLines,
  startObserved,
  untilStatus,
} from './support/observed.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';

import { connect } from './support/sender.mjs';
import { assertSequences, eventLines, sendSequence, tickLines } from './support/sequences.mjs';

describe('durability', { concurrency: true }, () => {
  for (const rotate of [{}, { size: '20kB' }]) {
    test(
      `a power cut loses no event with a receipt, rotating ${JSON.stringify(rotate)}`,
      needsLoopDisk,
      async (t) => {
        let disk = await loopDisk(t, 32);
        const config = completed({ outputs: [{ dir: path.join(disk.dir, 'out') }], rotate });
        const expected = {};
        for (let round = 0; round < 3; round++) {
          const daemon = await startObserved(t, config, disk);
          for (const batch of ['a', 'b']) {
            const names = [1, 2, 3].map((n) => `${batch}${round}-${n}`);
            await Promise.all(
              names.map((name) => sendSequence(daemon, name, (expected[name] = 100))),
            );
          }
          await daemon.kill();
          disk = await disk.cutPower();
        }
        const daemon = seenFromOutside(await startObserved(t, config, disk), disk);
        await assertSequences(t, await daemon.stop(), expected);
      },
    );
  }

  test('while syncs fail there is no receipt, and status says why', async (t) => {
    const faults = diskFaults();
    const daemon = await startObserved(t, completed(), faults);
    await sendSequence(daemon, 'before', 100);
    faults.on('sync');
    let isAnswered = false;
    const sent = sendSequence(daemon, 'during', 100).finally(() => (isAnswered = true));
    const { spool } = await untilStatus(daemon, (status) => status.spool.error);
    assert.match(spool.error, /Input\/output error/);
    assert.equal(isAnswered, false);
    faults.off('sync');
    await sent;
    assert.equal((await flushed(daemon)).spool.error, undefined);
    assert.equal(logLines(daemon, /cannot write the spool/).length, 1, daemon.stderr);
    await assertSequences(t, await daemon.stop(), { before: 100, during: 100 });
  });

  test('an owned log is deleted only once its events are synced', async (t) => {
    const faults = diskFaults('sync');
    const log = path.join(scratchDir(), 'isolate-0x1-4194000-v8.log');
    fs.writeFileSync(log, `${tickLines('work', 0, 100)}profiler,end\n`);
    const longAgo = new Date(Date.now() - 3_600_000);
    fs.utimesSync(log, longAgo, longAgo);
    const tail = [{ path: path.join(path.dirname(log), '*.log'), owned: true, clock: 'keep' }];
    const failing = await startObserved(t, completed({ tail }), faults);
    await untilStatus(
      failing,
      ({ spool, events, uptime_seconds: up }) => spool.error && events.received >= 100 && up >= 3,
    );
    assert.ok(fs.existsSync(log));
    faults.off('sync');
    await failing.until(() => !fs.existsSync(log), 'the deletion');
    await assertSequences(t, await failing.stop(), { work: 100 });
  });

  test('a disk that drops what was written stops the daemon, with no receipt', async (t) => {
    const faults = diskFaults();
    const daemon = await startObserved(t, completed(), faults);
    await sendSequence(daemon, 'before', 10);
    await flushed(daemon);
    faults.on('drop');
    const connection = await connect(daemon.address);
    connection.socket.end(eventLines('dropped', 0, 10));
    assert.equal(await connection.closed, '');
    assert.equal((await daemon.ended).status, 1);
    assert.match(daemon.stderr, /the disk has lost part of the spool/);

    const next = await startObserved(t, daemon.config);
    await sendSequence(next, 'after', 10);
    await assertSequences(t, await next.stop(), { before: 10, after: 10 });
  });

  test('a file system that accepts direct I/O and then refuses it works', async (t) => {
    const daemon = await startObserved(t, completed(), diskFaults('direct'));
    await sendSequence(daemon, 'sorted on disk', 150_000);
    await assertSequences(t, await daemon.stop(), { 'sorted on disk': 150_000 });
    assert.deepEqual(logLines(daemon, /error/), []);
  });

  test('a file system with no direct I/O works', needsLoopDisk, async (t) => {
    const [dir, copy] = [scratchDir(), scratchDir()];
    const script = 'mount -t ramfs none "$0" && d=$0 c=$1 && shift && "$@" && cp "$d"/out/* "$c"';
    const wrapper = ['unshare', '--mount', 'sh', '-c', script, dir, copy];
    const daemon = await startObserved(t, completed({ outputs: [{ dir: `${dir}/out` }] }), {
      wrapper,
    });
    await sendSequence(daemon, 'cached', 1000);
    process.kill((await flushed(daemon)).pid);
    assert.equal((await daemon.ended).status, 0, daemon.stderr);
    await assertSequences(t, Object.assign(daemon, { out: copy }).segments(), { cached: 1000 });
  });

  test('a writer whose spill fails writes no file, and says so', async () => {
    const input = scratchFile(eventLines('marker', 0, 20_000));
    const output = path.join(scratchDir(), 'out.firefox.json');
    const { env } = diskFaults('scratch');
    const { status, stderr } = await traced(['convert', input, '-o', output], { env });
    assert.equal(status, 1);
    assert.match(stderr, /Input\/output error/);
    assert.deepEqual(fs.readdirSync(path.dirname(output)), []);
  });

  test('running out of memory sets no segment aside', async (t) => {
    const killed = await startObserved(t);
    await sendSequence(killed, 'kept', 100_000);
    await killed.kill();
    for (let start = 0; start < 3; start++) {
      const { status, stderr } = await launch(t, killed.config, diskFaults('memory')).ended;
      assert.equal(status, 71, stderr);
      assert.match(stderr, /out of memory/);
    }
    const daemon = await startObserved(t, killed.config);
    await assertSequences(t, await daemon.stop(), { kept: 100_000 });
  });
});
