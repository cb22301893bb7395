// Whatever happens to a tailed file or to the daemon, each line is read once.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { startControlled } from './support/controlled.mjs';
import { tailedDir } from './support/daemon.mjs';
import { ndjson, numbered, X } from './support/events.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { assertEachTickOnce } from './support/samples.mjs';
import { numberedLog, tick } from './support/v8-log.mjs';

const first = numberedLog('first', 100);
const second = numberedLog('second', 300);
const both = [...first.names, ...second.names];
const firstHalf = first.head + first.ticks(0, 50);

/** A daemon that has written a file of `text`, which is in `log`. */
async function afterReading(t, text, options) {
  const logs = tailedDir(t);
  const log = logs.file('v8.log');
  fs.writeFileSync(log, text);
  const daemon = await logs.start(options);
  await daemon.rotate();
  return { logs, log, daemon };
}

test('files that exist, grow or appear are read, and no others', async (t) => {
  const { logs, log, daemon } = await afterReading(t, firstHalf);
  fs.appendFileSync(log, first.ticks(50));
  fs.writeFileSync(logs.file('new.log'), second.whole);
  fs.writeFileSync(logs.file('other.txt'), numberedLog('other', 5).whole);
  await assertEachTickOnce(t, await daemon.stop(), both);
});

test('a file that stays open is read without being asked', async (t) => {
  const logs = tailedDir(t);
  const daemon = await logs.start({ args: ['--rotate', '50ms'] });
  const fd = fs.openSync(logs.file('v8.log'), 'w');
  fs.writeSync(fd, firstHalf);
  await daemon.untilSegments(1);
  fs.writeSync(fd, first.ticks(50));
  await daemon.untilSegments(2);
  fs.closeSync(fd);
  await assertEachTickOnce(t, await daemon.stop(), first.names);
});

test('half a line waits for its rest, across a restart too', async (t) => {
  const cuts = [firstHalf.length + 9, first.whole.length - 9];
  const { logs, log, daemon } = await afterReading(t, first.whole.slice(0, cuts[0]));
  fs.appendFileSync(log, first.whole.slice(...cuts));
  await daemon.stop();
  fs.appendFileSync(log, first.whole.slice(cuts[1]));
  const segments = await (await logs.start()).stop();
  await assertEachTickOnce(t, segments, first.names);
  await inPerfetto(t, segments, (...traces) => traces.forEach(({ lost }) => assert.equal(lost, 0)));
});

for (const name of ['renamed.log', 'v8.log.1']) {
  test(`a log renamed to ${name} is read on, beside its successor`, async (t) => {
    const { logs, log, daemon } = await afterReading(t, firstHalf);
    const fd = fs.openSync(log, 'a');
    fs.renameSync(log, logs.file(name));
    fs.writeFileSync(log, second.whole);
    await daemon.rotate();
    fs.writeSync(fd, first.ticks(50));
    fs.closeSync(fd);
    await assertEachTickOnce(t, await daemon.stop(), both);
  });
}

test('a renamed log keeps its own entry through restarts and a reload', async (t) => {
  const dir = scratchDir();
  const tail = [
    { path: 'other.log', name: 'other' },
    { path: '{api,{db,web(1)}}.log*{,.x}', name: 'own' },
  ];
  let log = path.join(dir, 'web(1).log');
  for (let round = 0; round < 3; round++) {
    fs.appendFileSync(log, ndjson([X('e', round, 1)]));
    const daemon = await startControlled(t, { tail }, dir);
    await daemon.untilReceived(1);
    await daemon.reloadWith({ tail: [{ path: 'new.log', name: 'new' }, ...tail] });
    fs.appendFileSync(log, ndjson([X('e', round, 1)]));
    await daemon.flush();
    const { sources } = await daemon.report();
    const counts = sources.filter((row) => row.received).map((row) => [row.name, row.received]);
    assert.deepEqual(counts, [['own', 2]]);
    await daemon.stop();
    fs.renameSync(log, (log = path.join(dir, `old.${round}`)));
  }
});

test('a deleted log is read to its end', async (t) => {
  const { log, daemon } = await afterReading(t, firstHalf);
  fs.appendFileSync(log, first.ticks(50));
  fs.rmSync(log);
  await assertEachTickOnce(t, await daemon.stop(), first.names);
});

for (const [length, before, after] of [
  ['longer', first, second],
  ['shorter', second, first],
]) {
  test(`a log that is rewritten ${length} is read from its start`, async (t) => {
    const { log, daemon } = await afterReading(t, before.whole);
    fs.writeFileSync(log, after.whole);
    await assertEachTickOnce(t, await daemon.stop(), both);
  });
}

test('a log that is truncated under its writer goes on after the hole', async (t) => {
  const { log, daemon } = await afterReading(t, firstHalf);
  const fd = fs.openSync(log, 'r+');
  fs.truncateSync(log);
  fs.writeSync(fd, first.ticks(50), firstHalf.length);
  fs.closeSync(fd);
  await assertEachTickOnce(t, await daemon.stop(), first.names);
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`after ${signal} the next daemon goes on where this one stopped`, async (t) => {
    const { logs, log, daemon } = await afterReading(t, firstHalf);
    fs.appendFileSync(log, first.ticks(50, 70));
    daemon.process.kill(signal);
    await daemon.ended;
    fs.appendFileSync(log, first.ticks(70));
    await (await logs.start()).stop();
    await assertEachTickOnce(t, await (await logs.start()).stop(), first.names);
  });
}

for (const [how, remove] of [
  ['in the same inode', () => {}],
  ['deleted and made anew', fs.rmSync],
]) {
  test(`a log replaced while stopped, ${how}, gets a fresh code map`, async (t) => {
    const old = `${first.whole}code-creation,Builtin,2,5,0x1000,64,Stale\n`;
    const { logs, log, daemon } = await afterReading(t, old);
    await daemon.stop();
    remove(log);
    fs.writeFileSync(log, second.whole + tick(301_000, [0x1010]));
    await assertEachTickOnce(t, await (await logs.start()).stop(), [...both, '(unknown)']);
  });
}

test('a rename is not missed when inotify overflows', async (t) => {
  const { logs, log, daemon } = await afterReading(t, firstHalf);
  daemon.process.kill('SIGSTOP');
  const queue = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));
  const noise = [logs.file('a'), logs.file('b')];
  fs.writeFileSync(noise[0], '');
  for (let events = 0; events <= queue; events += 2, noise.reverse()) fs.renameSync(...noise);

  fs.appendFileSync(log, first.ticks(50));
  fs.renameSync(log, `${log}.1`);
  fs.writeFileSync(log, second.whole);
  daemon.process.kill('SIGCONT');
  await assertEachTickOnce(t, await daemon.stop(), both);
});

test('an unwritable output and then kill -9 leave no gap', async (t) => {
  // Root may write anywhere, unless it gives that up.
  const wrapper = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
  const { logs, log, daemon } = await afterReading(t, firstHalf, { wrapper });
  execFileSync('chmod', ['-R', 'u-w', logs.out]);
  try {
    fs.appendFileSync(log, first.ticks(50, 80));
    daemon.process.kill('SIGUSR1');
    await daemon.until(() => /denied/i.test(daemon.stderr), 'a complaint');
    fs.appendFileSync(log, first.ticks(80));
    await daemon.kill();
  } finally {
    execFileSync('chmod', ['-R', 'u+w', logs.out]);
  }
  await assertEachTickOnce(t, await (await logs.start()).stop(), first.names);
});

test('NDJSON with a line past the size limit is read once, across a restart', async (t) => {
  const events = numbered('n', 75);
  const huge = X('huge', 0, 1, { args: { text: 'x'.repeat(5 << 20) } });
  const lines = ndjson([...events.slice(0, 50), huge, ...events.slice(50)]);
  const { logs, daemon } = await afterReading(t, lines);
  await daemon.stop();
  const segments = await (await logs.start()).stop();
  await assertEachOnce(t, segments, events);
  await inPerfetto(t, segments, (...traces) => {
    assert.equal(
      traces.reduce((sum, { lost }) => sum + lost, 0),
      1,
    );
  });
});

test('two containers that both log as pid 1 are two processes', async (t) => {
  const logs = tailedDir(t, '*/*.log');
  const daemon = await logs.start();
  for (const [container, { whole }] of Object.entries({ api: first, web: second })) {
    fs.mkdirSync(logs.file(container));
    fs.writeFileSync(logs.file(path.join(container, 'isolate-0x5000-1-v8.log')), whole);
  }
  const segment = await daemon.stopWithOneSegment();
  await assertEachTickOnce(t, [segment], both);
  await inPerfetto(t, segment, ({ samples }) => {
    const pidOf = (name) => samples().find(({ leaf }) => leaf === name).pid;
    assert.notEqual(pidOf('first0'), pidOf('second0'));
  });
});
