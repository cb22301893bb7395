// However many logs there are, each is read or its loss is told, and senders are served.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { eventually } from './support/eventually.mjs';
import {
  completed,
  flushed,
  logLines,
  reasonsOf,
  startObserved,
  statusOf,
  untilStatus,
} from './support/observed.mjs';
import { assertSequences, eventLines, sendSequence, tickLines } from './support/sequences.mjs';
import { needsSmallDisk, smallDisk } from './support/small-disk.mjs';
import { unseen, watchedDir } from './support/tailing.mjs';

const FEW_DESCRIPTORS = ['prlimit', '--nofile=256:256'];
const namesUpTo = (count) => Array.from({ length: count }, (_, i) => `n${i}`);
const eachOf = (names, length) => Object.fromEntries(names.map((name) => [name, length]));
const untilReceived = (daemon, count) =>
  untilStatus(daemon, ({ events }) => events.received >= count);

function append(logs, names, from, to, suffix = '.log') {
  for (const name of names) fs.appendFileSync(logs.file(name + suffix), eventLines(name, from, to));
}

test('logs take turns with few descriptors, also after they are renamed', async (t) => {
  const logs = watchedDir(t);
  const names = namesUpTo(300);
  append(logs, names, 0, 1);
  const daemon = await logs.start({ wrapper: FEW_DESCRIPTORS });
  await untilReceived(daemon, 300);
  await Promise.all(namesUpTo(20).map((name) => sendSequence(daemon, `sent ${name}`, 1)));

  await unseen(daemon, () => {
    append(logs, names, 1, 2);
    for (const name of names) fs.renameSync(logs.file(`${name}.log`), logs.file(`${name}.log.1`));
  });
  await untilReceived(daemon, 620);
  append(logs, ['new'], 0, 1);
  append(logs, names, 2, 3, '.log.1');
  await untilReceived(daemon, 921);
  const sent = namesUpTo(20).map((name) => `sent ${name}`);
  await assertSequences(t, await daemon.stop(), {
    ...eachOf(names, 3),
    ...eachOf([...sent, 'new'], 1),
  });
  assert.deepEqual(logLines(daemon, /cannot|lost/), []);
});

test('folders share the descriptors, and a crowded one leaves some for the next', async (t) => {
  const [crowded, next] = [watchedDir(t), watchedDir(t)];
  const tail = [crowded, next].map((logs) => ({ path: logs.file('*.log'), clock: 'keep' }));
  const names = namesUpTo(300);
  append(crowded, names.slice(0, 200), 0, 1);
  const daemon = await startObserved(t, completed({ tail }), { wrapper: FEW_DESCRIPTORS });
  await untilReceived(daemon, 200);
  append(next, names.slice(200), 0, 1);
  assert.ok((await untilReceived(daemon, 300)).tail.open <= 64);
  await assertSequences(t, await daemon.stop(), eachOf(names, 1));
  assert.deepEqual(logLines(daemon, /cannot|lost/), []);
});

test('renamed logs give up their readers to a new one', async (t) => {
  const logs = watchedDir(t);
  const names = namesUpTo(256);
  append(logs, names, 0, 1);
  const daemon = await logs.start();
  await untilReceived(daemon, 256);
  for (const name of names) fs.renameSync(logs.file(`${name}.log`), logs.file(`${name}.log.1`));
  await flushed(daemon);
  append(logs, ['new'], 0, 1);
  assert.equal((await untilReceived(daemon, 257)).tail.open, 256);
});

test('logs deleted while the spool is full are read or counted', needsSmallDisk, async (t) => {
  const disk = await smallDisk(t, 16);
  const logs = watchedDir(t, '*.log', { state: path.join(disk.dir, 'state') });
  const daemon = await logs.start({ wrapper: [...disk.wrapper, ...FEW_DESCRIPTORS] });
  disk.fill();
  fs.writeFileSync(logs.file('flood.log'), eventLines('flood', 0, 100_000));
  await untilStatus(daemon, ({ spool }) => spool.senders_paused && spool.error);

  const names = namesUpTo(100);
  append(logs, names, 0, 10);
  await untilStatus(daemon, ({ tail }) => tail.files === 101);
  for (const name of names) fs.rmSync(logs.file(`${name}.log`));
  disk.free();
  const status = await untilStatus(daemon, ({ tail }) => tail.files === 1);
  const lost = reasonsOf(status).log_lost;
  assert.ok(lost > 0 && lost < 70, `${lost} logs were lost`);
  await untilStatus(daemon, ({ events }) => events.received === 100_000 + 10 * (100 - lost));
  assert.notDeepEqual(logLines(daemon, /n\d+\.log was deleted.*lost/), []);
});

test('a log that is gone before it can be opened is counted', async (t) => {
  const logs = watchedDir(t);
  const daemon = await logs.start();
  await unseen(daemon, () => {
    append(logs, ['deleted', 'renamed'], 0, 1);
    fs.rmSync(logs.file('deleted.log'));
    fs.renameSync(logs.file('renamed.log'), logs.file('renamed.old'));
  });
  assert.equal(reasonsOf(await flushed(daemon)).log_lost, 1);
  await assertSequences(t, await daemon.stop(), { renamed: 1 });
});

test('idle logs past the limit make room, and none is read twice', async (t) => {
  const logs = watchedDir(t);
  const files = namesUpTo(4200).map((name) => logs.file(`${name}.log`));
  files.forEach((file, i) => fs.writeFileSync(file, eventLines('old', i, i + 1)));
  const first = await logs.start();
  await untilReceived(first, 4200);
  fs.writeFileSync(logs.file('v8.log'), tickLines('new', 0, 10));
  assert.ok((await untilReceived(first, 4210)).tail.files <= 4096);
  await first.stop();

  files.slice(0, 300).forEach((file, i) => fs.appendFileSync(file, eventLines('more', i, i + 1)));
  const second = await logs.start();
  await untilReceived(second, 300);
  await assertSequences(t, await second.stop(), { old: 4200, new: 10, more: 300 });
});

test('a crowded owned directory loses its dormant logs, once they are read', async (t) => {
  const logs = watchedDir(t, '*.log', { entry: { owned: true } });
  for (const name of namesUpTo(1024)) fs.writeFileSync(logs.file(`${name}.log`), '');
  append(logs, ['held', 'old', 'recent'], 0, 1);
  const held = fs.openSync(logs.file('held.log'), 'a');
  t.after(() => fs.closeSync(held));
  for (const name of ['held', 'old']) fs.utimesSync(logs.file(`${name}.log`), 1, 1);
  const daemon = await logs.start();
  await untilStatus(daemon, ({ events, tail }) => events.received === 3 && tail.deleted_files);
  await assertSequences(t, await daemon.stop(), { held: 1, old: 1, recent: 1 });
  const left = fs.readdirSync(logs.dir).filter((name) => !/^n\d/.test(name));
  assert.deepEqual(left.sort(), ['held.log', 'recent.log']);
});

test('a directory that may not be searched is reported once', async (t) => {
  // Root may look anywhere, unless it gives that up.
  const wrapper =
    process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override,-dac_read_search'] : [];
  for (const [glob, mode] of [
    ['*/*.log', 0o300],
    ['*/*.log', 0o600],
    ['locked/app.log', 0o600],
  ]) {
    const logs = watchedDir(t, glob);
    fs.mkdirSync(logs.file('locked'));
    append(logs, ['locked/app'], 0, 1);
    fs.chmodSync(logs.file('locked'), mode);
    const daemon = await logs.start({ wrapper });
    await flushed(daemon);
    await flushed(daemon);
    const status = JSON.stringify((await statusOf(daemon)).errors);
    fs.chmodSync(logs.file('locked'), 0o700);
    assert.match(status, /locked\/?: Permission denied/);
    await eventually(() => assert.equal(logLines(daemon, /Permission denied/).length, 1));
    assert.equal((await flushed(daemon)).events.received, 1);
  }
});
