// The state and output directories are removed, renamed, shared, small or crowded.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { segmentsIn } from './support/configured.mjs';
import { loopDisk, needsLoopDisk, seenFromOutside } from './support/loop-disk.mjs';
import {
  breakDir,
  completed,
  flushed,
  launch,
  reasonsOf,
  startObserved,
  untilStatus,
} from './support/observed.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { assertSequences, sendSequence } from './support/sequences.mjs';
import { needsSmallDisk, smallDisk } from './support/small-disk.mjs';

const remove = (dir) => fs.rmSync(dir, { recursive: true, maxRetries: 5 });
const CLEARINGS = {
  removed: remove,
  renamed: (dir) => fs.renameSync(dir, `${dir}.old`),
  emptied: (dir) => execFileSync('find', [dir, '-type', 'f', '-delete']),
};
const keeping = (keep, more) => ({ dir: path.join(scratchDir(), 'out'), keep, ...more });
const oldName = (n) => `20260101T000000Z-${String(n).padStart(6, '0')}.pftrace`;

describe('directories', { concurrency: 3 }, () => {
  for (const [how, clear] of Object.entries(CLEARINGS)) {
    test(`an output with the spool in it is ${how}, and no event is lost`, async (t) => {
      const daemon = await startObserved(t);
      await sendSequence(daemon, 'before', 100);
      clear(daemon.out);
      await sendSequence(daemon, 'after', 100);
      await daemon.kill();
      const next = await startObserved(t, daemon.config);
      await assertSequences(t, await next.stop(), { before: 100, after: 100 });
      assert.equal(fs.statSync(daemon.out).mode & 0o007, 0, 'it is as private as before');
    });

    test(`an output is ${how} just before a rotation, and names and open slices last`, async (t) => {
      const daemon = await startObserved(t);
      await daemon.send([
        { ph: 'M', name: 'process_name', args: { name: 'shop' } },
        { ph: 'B', name: 'long' },
      ]);
      await flushed(daemon);
      await daemon.send([{ ph: 'E', name: 'long' }]);
      clear(daemon.out);
      const { events } = await flushed(daemon);
      assert.deepEqual(events, { ...events, received: 3, written: 3 });
      await inPerfetto(t, await daemon.stopWithOneSegment(), ({ query }) => {
        const slices =
          'select s.name slice, p.name process from slice s join thread_track t on t.id = track_id join thread using (utid) join process p using (upid)';
        assert.deepEqual(query(slices), [{ slice: 'long', process: 'shop' }]);
      });
    });
  }

  test('the old output is removed after a reload has moved on from it', async (t) => {
    const daemon = await startObserved(t);
    const dir = path.join(scratchDir(), 'new');
    await daemon.reloadWith({ outputs: [{ dir }] });
    await sendSequence(daemon, 'before', 100);
    remove(daemon.out);
    await sendSequence(daemon, 'after', 100);
    await daemon.stop();
    await assertSequences(t, segmentsIn(daemon, dir), { before: 100, after: 100 });
  });

  test('closed segments that are deleted are counted as lost', async (t) => {
    const daemon = await startObserved(t, completed({ state: path.join(scratchDir(), 'state') }));
    const repair = breakDir(daemon.out);
    for (const name of ['first', 'second']) {
      await sendSequence(daemon, name, 100);
      assert.equal((await daemon.tryTo('flush')).status, 1);
    }
    remove(daemon.config.state);
    repair();
    await sendSequence(daemon, 'after', 10);
    const status = await flushed(daemon);
    assert.deepEqual(status.events, {
      received: 210,
      rejected: 0,
      filtered: 200,
      pending: 0,
      written: 10,
    });
    assert.equal(reasonsOf(status).segment_lost, 200);
    assert.match(daemon.stderr, /error: 200 events lost/);
    await assertSequences(t, await daemon.stop(), { after: 10 });
  });

  test('a second daemon may not write to the same output', async (t) => {
    const first = await startObserved(t, completed({ state: scratchDir() }));
    const { outputs } = first.config;
    const { status, stderr } = await launch(t, completed({ state: scratchDir(), outputs })).ended;
    assert.equal(status, 1);
    assert.match(stderr, /another traced is using/);

    const other = await startObserved(t);
    other.configure({ outputs });
    assert.match((await other.tryTo('reload')).stderr, /another traced is using/);
  });

  test('the state may be the output itself', async (t) => {
    const dir = scratchDir();
    const daemon = await startObserved(t, completed({ state: dir, outputs: [{ dir }] }));
    await sendSequence(daemon, 'a', 10);
    await assertSequences(t, await daemon.stop(), { a: 10 });
  });

  for (const other of ['b/new', 'a/new/x/..', 'dangling', 'b/../a/./new/']) {
    test(`a/new and ${other} are one output, though it does not exist yet`, async () => {
      const cwd = scratchDir();
      fs.mkdirSync(path.join(cwd, 'a'));
      fs.symlinkSync('a', path.join(cwd, 'b'));
      fs.symlinkSync('b/new', path.join(cwd, 'dangling'));
      const check = (dirs) =>
        traced(['check', scratchFile(JSON.stringify({ outputs: dirs.map((dir) => ({ dir })) }))], {
          cwd,
        });
      assert.match((await check(['a/new', other])).stderr, /two outputs write to/);
      assert.equal((await check(['a/newer', other])).status, 0);
    });
  }

  for (const keep of ['10%', '5MB']) {
    test(`keep ${keep} deletes files before the inodes run out`, needsLoopDisk, async (t) => {
      const disk = await loopDisk(t, 64, 96);
      const config = completed({ outputs: [{ dir: path.join(disk.dir, 'out'), keep }] });
      const daemon = await startObserved(t, config, disk);
      for (let i = 0; i < 60; i++) {
        await sendSequence(daemon, 'one', 1);
        await daemon.flush();
      }
      const { events, outputs } = await daemon.report();
      assert.equal(events.written, 60);
      assert.ok(outputs[0].files_deleted > 0 && outputs[0].files >= 8, JSON.stringify(outputs));
    });
  }

  test('a share of the disk counts the blocks that small files take', needsSmallDisk, async (t) => {
    const disk = await smallDisk(t, 4);
    const output = { dir: path.join(disk.dir, 'out'), keep: '1%' };
    const config = completed({ outputs: [output], state: scratchDir() });
    const daemon = seenFromOutside(await startObserved(t, config, disk), disk);
    for (let i = 0; i < 8; i++) {
      await sendSequence(daemon, 'one', 1);
      await daemon.flush();
    }
    // Ten blocks hold three segments, each of two files and an index.
    assert.equal(daemon.files().length, 6);
  });

  const padded = (n) => `{"name":"wide","ts":${n},"dur":1,"args":{"text":"${'x'.repeat(600)}"}}\n`;
  const begin = (n) => `{"name":"open","ph":"B","ts":${n},"tid":${n % 64}}\n`;
  for (const [what, mib, formats, count, line] of [
    ['one long arg', 32, ['perfetto', 'chrome'], 100_000, padded],
    ['open begins', 16, ['perfetto', 'speedscope'], 300_000, begin],
  ]) {
    test(`files that never fit do not stop later ones: ${what}`, needsSmallDisk, async (t) => {
      const disk = await smallDisk(t, mib);
      const output = { dir: path.join(disk.dir, 'out'), keep: '10%', formats };
      const daemon = seenFromOutside(
        await startObserved(t, completed({ outputs: [output] }), disk),
        disk,
      );
      await daemon.send(Array.from({ length: count }, (_, n) => line(n)).join(''));
      await daemon.tryTo('flush');
      await untilStatus(daemon, ({ events }) => events.pending === 0);
      await sendSequence(daemon, 'later', 10);
      const [perfetto] = await daemon.flush();
      await inPerfetto(t, { perfetto: disk.outside(perfetto) }, ({ query }) => {
        assert.deepEqual(query("select count(*) n from slice where name = 'later'"), [{ n: 10n }]);
      });
      const status = await daemon.report();
      assert.equal(status.events.written + (reasonsOf(status).segment_lost ?? 0), count + 10);
    });
  }

  test('among many old files, a rotation does not list them all', async (t) => {
    const output = keeping('20kB', { formats: ['ndjson'] });
    fs.mkdirSync(output.dir);
    for (let n = 1; n <= 10_000; n++) fs.writeFileSync(path.join(output.dir, oldName(n)), 'ab');
    const calls = path.join(scratchDir(), 'calls');
    const wrapper = ['strace', '-D', '-f', '--seccomp-bpf', '-e', 'getdents64', '-y', '-o', calls];
    const daemon = await startObserved(t, completed({ outputs: [output] }), { wrapper });
    const rotate = async () => {
      await sendSequence(daemon, 'one', 1);
      return (await flushed(daemon)).outputs[0];
    };
    const assertExact = ({ files, bytes }) => {
      const withIndexes = fs.readdirSync(output.dir).filter((name) => name !== '.state');
      const sizes = withIndexes.map((name) => fs.statSync(path.join(output.dir, name)).size);
      assert.deepEqual([files, bytes], [daemon.files().length, sizes.reduce((a, b) => a + b)]);
    };
    const listings = () => fs.readFileSync(calls, 'utf8').split(`${output.dir}>`).length;
    await rotate();
    const before = listings();
    for (let i = 0; i < 4; i++) await rotate();
    const held = await rotate();
    assert.equal(listings(), before);
    assert.ok(held.files_deleted > 0 && held.bytes <= 20_000 && held.bytes >= 19_998);
    assertExact(held);

    // What someone else deletes makes room, and so saves the others.
    for (let n = 9001; n <= 10_000; n++) fs.rmSync(path.join(output.dir, oldName(n)));
    assert.equal((await rotate()).files_deleted, held.files_deleted);

    await daemon.reloadWith({ outputs: [{ ...output, keep: '6kB' }] });
    const last = await rotate();
    assertExact(last);
    assert.ok(last.bytes <= 6000 && last.bytes >= 5998);
    assert.ok(daemon.files().includes(oldName(9000)));
    assertWithinBound(daemon.peakMiB());
  });

  for (const number of ['4294967294', '9223372036854775807', '18446744073709551615']) {
    test(`keep holds beside a file numbered ${number}`, async (t) => {
      const output = keeping('1B');
      fs.mkdirSync(output.dir);
      fs.writeFileSync(path.join(output.dir, oldName(number)), 'old');
      const daemon = await startObserved(t, completed({ outputs: [output] }));
      for (const name of ['a', 'b', 'c', 'd']) {
        await sendSequence(daemon, name, 10);
        await daemon.flush();
      }
      assert.equal(daemon.files().length, 2);
      await assertSequences(t, await daemon.stop(), { d: 10 });
    });
  }
});
