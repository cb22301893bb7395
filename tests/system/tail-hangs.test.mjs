// A folder of logs that hangs, or a slow search for their writers, delays nothing else.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { snapshot } from './support/controlled.mjs';
import { eventually } from './support/eventually.mjs';
import { hangingDisk, needsHungDisk } from './support/hung-disk.mjs';
import { completed, flushed, startObserved, statusOf, untilStatus } from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { Child } from './support/process.mjs';
import { assertSequences, eventLines, sendSequence } from './support/sequences.mjs';
import { unseen } from './support/tailing.mjs';

const entry = (dir, name) => ({ path: path.join(dir, '*.log'), clock: 'keep', name });
const append = (dir, name, from, to) =>
  fs.appendFileSync(path.join(dir, `${name}.log`), eventLines(name, from, to));
const untilReceived = (daemon, count) =>
  untilStatus(daemon, ({ events }) => events.received >= count);

async function receivedBySource(daemon) {
  const rows = (await flushed(daemon)).sources.filter((row) => row.received);
  return Object.fromEntries(rows.map((row) => [row.name, row.received]));
}

/** A daemon that has read ten lines in each of two folders, of which the first now hangs. */
async function withHungFolder(t) {
  const disk = await hangingDisk(t);
  const [hung, sound] = [path.join(disk.dir, 'logs'), scratchDir()];
  fs.mkdirSync(hung);
  append(hung, 'hung', 0, 10);
  append(sound, 'sound', 0, 10);
  const config = completed({ tail: [entry(hung), entry(sound)] });
  // At exit, LeakSanitizer would wait for the thread that hangs.
  const wrapper = [...disk.wrapper, 'env', 'LSAN_OPTIONS=detect_leaks=0'];
  const daemon = await startObserved(t, config, { wrapper });
  await untilReceived(daemon, 20);
  const release = await disk.hang();
  const { tail } = await untilStatus(daemon, (status) => status.tail.error);
  assert.equal(tail.error, `${config.tail[0].path}: its disk does not answer`);
  return { hung, sound, config, daemon, release };
}

describe('a folder that hangs', { concurrency: true, ...needsHungDisk }, () => {
  test('stops no sender, command or other pattern, nor a clean stop', async (t) => {
    const { sound, config, daemon } = await withHungFolder(t);
    await sendSequence(daemon, 'sent', 10);
    append(sound, 'sound', 10, 20);
    assert.equal((await flushed(daemon)).events.written, 40);
    await snapshot(daemon);

    const added = scratchDir();
    append(added, 'added', 0, 10);
    await daemon.reloadWith({ tail: [entry(added), ...config.tail] });
    await assertSequences(t, await daemon.stop(), { hung: 10, sound: 20, sent: 10, added: 10 });
  });

  test('is read on when it answers again', async (t) => {
    const { hung, daemon, release } = await withHungFolder(t);
    append(hung, 'hung', 10, 20);
    append(hung, 'new', 0, 10);
    await release();
    await untilStatus(daemon, ({ events, tail }) => events.received >= 40 && !tail.error);
    await assertSequences(t, await daemon.stop(), { hung: 20, sound: 10, new: 10 });
  });
});

describe('patterns in different folders', { concurrency: 2 }, () => {
  test('read a file once, though both match it or it has a name in each', async (t) => {
    const root = scratchDir();
    const [a, b] = ['a', 'b'].map((name) => path.join(root, name));
    for (const dir of [a, b]) fs.mkdirSync(dir);
    append(a, 'both', 0, 10);
    append(b, 'linked', 0, 10);
    fs.linkSync(path.join(b, 'linked.log'), path.join(a, 'linked.log'));
    const config = completed({ tail: [entry(a), entry(path.join(root, '*'))] });
    await (await startObserved(t, config)).stop();
    append(a, 'both', 10, 20);
    append(b, 'linked', 10, 20);
    await assertSequences(t, await (await startObserved(t, config)).stop(), {
      both: 20,
      linked: 20,
    });
  });

  test('pass on a file that is moved, whether the daemon runs or not', async (t) => {
    const dirs = { a: scratchDir(), b: scratchDir() };
    const config = completed({ tail: [entry(dirs.a, 'a'), entry(dirs.b, 'b')] });
    const move = (from, to) => fs.renameSync(path.join(from, 'x.log'), path.join(to, 'x.log'));
    append(dirs.a, 'x', 0, 10);
    const first = await startObserved(t, config);
    await flushed(first);
    await unseen(first, () => move(dirs.a, dirs.b));
    await flushed(first);
    append(dirs.b, 'x', 10, 15);
    assert.deepEqual(await receivedBySource(first), { a: 10, b: 5 });
    await first.stop();

    move(dirs.b, dirs.a);
    append(dirs.a, 'x', 15, 20);
    await assertSequences(t, await (await startObserved(t, config)).stop(), { x: 20 });
  });

  test('keep the place in a file when a reload gives it to another', async (t) => {
    const dir = scratchDir();
    const [own, wider] = [entry(dir), entry(`${dir}*`)];
    append(dir, 'x', 0, 10);
    const daemon = await startObserved(t, completed({ tail: [own] }));
    const steps = [[wider], [own, wider], [], [own]];
    for (const [i, tail] of steps.entries()) {
      await flushed(daemon);
      await daemon.reloadWith({ tail });
      append(dir, 'x', 10 + i, 11 + i);
    }
    await assertSequences(t, await daemon.stop(), { x: 10 + steps.length });
  });
});

test('status names a pattern whose folder cannot be searched', async (t) => {
  const loop = path.join(scratchDir(), 'loop');
  fs.symlinkSync(loop, loop);
  const daemon = await startObserved(t, completed({ tail: [entry(loop)] }));
  const { tail } = await untilStatus(daemon, (status) => status.tail.error);
  assert.match(tail.error, /loop\/\*\.log: cannot look for logs in .*symbolic links/);
  fs.rmSync(loop);
  assert.equal((await flushed(daemon)).tail.error, undefined);
});

test('senders are served while the search for writers is stuck', async (t) => {
  const dir = scratchDir();
  const daemon = await startObserved(t, completed({ tail: [entry(dir)] }));
  // Whoever opens /proc to list the processes waits until strace is gone.
  const inject = ['-P', '/proc', '-e', 'trace=openat', '-e', 'inject=openat:delay_enter=600s'];
  const strace = new Child('strace', ['-f', ...inject, '-p', String(daemon.process.pid)]);
  t.after(() => strace.kill());
  await eventually(() => assert.match(strace.stderr, /attached/));
  const names = Array.from({ length: 50 }, (_, i) => `n${i}`);
  for (const name of names) append(dir, name, 0, 1);
  await eventually(() => assert.match(strace.stderr, /openat\(AT_FDCWD, "\/proc"/));

  await sendSequence(daemon, 'sent', 10);
  assert.equal((await statusOf(daemon)).events.received, 10);
  await strace.kill();
  await untilReceived(daemon, 60);
  const logs = Object.fromEntries(names.map((name) => [name, 1]));
  await assertSequences(t, await daemon.stop(), { ...logs, sent: 10 });
});
