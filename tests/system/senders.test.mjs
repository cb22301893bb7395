// Who is who: which connections make one process, and which stay apart.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertOutline, named } from './support/assertions.mjs';
import { outputsAt } from './support/cli.mjs';
import { ANY_TCP_PORT, startDaemon } from './support/daemon.mjs';
import {
  B,
  E,
  EPOCH_NS,
  ndjson,
  onWallClock,
  processName,
  senderName,
  X,
} from './support/events.mjs';
import { completed, flushed, reasonsOf, startObserved, untilStatus } from './support/observed.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child, PATIENCE_MS } from './support/process.mjs';
import { connect, sendFromAnotherProcess } from './support/sender.mjs';
import { tickLines } from './support/sequences.mjs';
import { watchedDir } from './support/tailing.mjs';

// Both say pid 1 and tid 1. In one process the second would nest in the first.
const [FIRST, SECOND] = onWallClock([X('first', 0, 10), X('second', 2, 5)]);

const assertShows = async (t, daemon, lines) =>
  assertOutline(t, await daemon.stopWithOneSegment(), lines, EPOCH_NS);

const assertTogether = (t, daemon) => assertShows(t, daemon, ['first 0 10', '>second 2 5']);

async function assertApart(t, daemon) {
  await assertShows(t, daemon, ['first 0 10', 'second 2 5']);
  await inPerfetto(t, daemon.segments(), ({ slices: [first, second] }) => {
    assert.equal(first.pid, 1);
    assert.notEqual(second.pid, 1);
    assert.match(second.process, /\b1\b/, 'the original pid is in the name');
  });
}

test('two processes on a Unix socket that both say pid 1 stay apart', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send([FIRST]);
  await sendFromAnotherProcess(daemon.address, [SECOND]);
  await assertApart(t, daemon);
});

test('two TCP peers that both say pid 1 stay apart', async (t) => {
  const daemon = await startDaemon(t, { listen: [ANY_TCP_PORT] });
  await daemon.send([FIRST], { localAddress: '127.0.0.1' });
  await daemon.send([SECOND], { localAddress: '127.0.0.2' });
  await assertApart(t, daemon);
});

for (const [what, naming] of Object.entries({ senders: senderName, processes: processName })) {
  test(`connections of one peer that name different ${what} stay apart`, async (t) => {
    const daemon = await startDaemon(t, { listen: [ANY_TCP_PORT] });
    await daemon.send([naming('web'), FIRST]);
    await daemon.send([naming('worker'), SECOND]);
    await assertApart(t, daemon);
  });
}

test('peers that name the same sender are one', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send([senderName('web'), FIRST]);
  await sendFromAnotherProcess(daemon.address, [senderName('web'), SECOND]);
  await assertTogether(t, daemon);
});

for (const [transport, options] of Object.entries({ Unix: {}, TCP: { listen: [ANY_TCP_PORT] } })) {
  test(`a sender that reconnects over ${transport} stays one process`, async (t) => {
    const daemon = await startDaemon(t, options);
    await daemon.send([processName('web'), FIRST]);
    await daemon.send([processName('web'), SECOND]);
    await assertTogether(t, daemon);
  });
}

test('a begin is ended on the next connection of its sender', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send(onWallClock([B('job', 0)]));
  await daemon.send(onWallClock([E('job', 10)]));
  await assertShows(t, daemon, ['job 0 10']);
});

test('two live connections are one process, but never share a stack of begins', async (t) => {
  const daemon = await startDaemon(t);
  const [one, other] = [await connect(daemon.address), await connect(daemon.address)];
  await one.write(onWallClock([B('a', 0)]));
  await other.write(onWallClock([B('b', 5)]));
  await daemon.send(''); // A round trip, for the daemon to read both begins.
  await one.write(onWallClock([E(undefined, 10)]));
  await other.write(onWallClock([E(undefined, 20)]));
  await Promise.all([one.finish(), other.finish()]);

  await assertShows(t, daemon, ['a 0 10', 'b 5 15']);
  await inPerfetto(t, daemon.segments(), ({ slices: [a, b] }) => {
    assert.deepEqual([a.pid, b.pid], [1, 1]);
  });
});

const REUSE_PID = 'echo 999 > /proc/sys/kernel/ns_last_pid';
const IN_OWN_PIDS = [
  'unshare',
  '--map-root-user',
  '--pid',
  '--fork',
  '--mount-proc',
  '--kill-child',
];
const needsOwnPids = {
  skip:
    spawnSync(IN_OWN_PIDS[0], [...IN_OWN_PIDS.slice(1), 'sh', '-c', REUSE_PID]).status !== 0 &&
    'needs user namespaces, and /proc/sys/kernel/ns_last_pid',
};

test('a pid that is used again is another process', needsOwnPids, async (t) => {
  const dir = scratchDir();
  const [begin, inner, end] = onWallClock([B('job', 0), X('inner', 2, 5), E('job', 10)]).map(
    (event) => ({ ...event, pid: undefined, tid: undefined }),
  );
  for (const [name, events] of Object.entries({ first: [begin], second: [inner, end] })) {
    fs.symlinkSync(TRACED, path.join(dir, name));
    fs.writeFileSync(path.join(dir, `${name}.json`), ndjson(events));
  }
  // Start times may be no finer than 10 ms.
  const script = `"$0" run --listen unix:events.sock --out out & daemon=$!
    until ./first send --to unix:events.sock </dev/null; do sleep 0.05; done
    for name in first second; do
      sleep 0.02; ${REUSE_PID}; ./$name send --to unix:events.sock <$name.json
    done
    kill $daemon; wait $daemon`;
  execFileSync(IN_OWN_PIDS[0], [...IN_OWN_PIDS.slice(1), 'sh', '-ec', script, TRACED], {
    cwd: dir,
    stdio: 'pipe',
    timeout: PATIENCE_MS,
  });

  const file = fs.readdirSync(path.join(dir, 'out')).find((name) => name.endsWith('.pftrace'));
  await inPerfetto(t, outputsAt(path.join(dir, 'out', path.parse(file).name)), ({ slices }) => {
    const [job, other] = ['job', 'inner'].map((name) => named(slices, name));
    assert.match(job.process, /first/);
    assert.match(other.process, /second/);
    assert.notEqual(job.dur, 10_000n);
  });
});

test('a process that is younger than the daemon stays one across a restart', async (t) => {
  const config = completed();
  const first = await startObserved(t, config);
  const script = `process.stdin.on('data', (text) => require('net').connect(process.argv[1])
    .end(text).on('data', () => console.error('sent')))`;
  const sender = new Child(process.execPath, ['-e', script, first.address.slice('unix:'.length)]);
  t.after(() => sender.kill());
  const [begin, end] = onWallClock([B('job', 0), E('job', 10)]);

  sender.process.stdin.write(ndjson([begin]));
  await untilStatus(first, ({ events }) => events.received === 1);
  await first.stop();
  const second = await startObserved(t, config);
  sender.process.stdin.write(ndjson([end]));
  await untilStatus(second, ({ events }) => events.received === 1);
  assert.equal(reasonsOf(await flushed(second)).stray_end ?? 0, 0);
});

for (const [order, isFoundFirst] of Object.entries({ before: false, after: true })) {
  test(`a sender that names its log ${order} the daemon has found it is that log's process`, async (t) => {
    const logs = watchedDir(t);
    const daemon = await logs.start();
    const [hidden, log] = [logs.file('hidden'), logs.file('v8.log')];
    const naming = (inode) => ({ ph: 'M', name: 'v8_log', args: { inode } });
    fs.writeFileSync(hidden, '');
    const { ino } = fs.statSync(hidden);
    if (isFoundFirst) {
      fs.renameSync(hidden, log);
      await flushed(daemon);
    }
    await daemon.send([naming(ino), { ...X('span', 1000, 10), pid: 4242 }]);
    await daemon.send([senderName('other'), { ...X('other', 1000, 10), pid: 4242 }]);
    fs.appendFileSync(
      isFoundFirst ? log : hidden,
      `${JSON.stringify({ ...X('logged', 1002, 5), pid: 4242 })}\n`,
    );
    if (!isFoundFirst) fs.renameSync(hidden, log);
    await untilStatus(daemon, ({ events }) => events.received === 5);
    await daemon.stop();
    await inPerfetto(t, daemon.segments().at(-1), ({ slices }) => {
      assert.equal(named(slices, 'logged').pid, named(slices, 'span').pid);
      assert.notEqual(named(slices, 'logged').pid, named(slices, 'other').pid);
    });
  });
}

const needsRoot = { skip: process.getuid() !== 0 && 'needs root, to be other users' };

test('a log joins only a process that could have written it', needsRoot, async (t) => {
  const logs = watchedDir(t);
  // As the service, it cannot see the descriptors of other users' processes.
  const wrapper = ['setpriv', '--bounding-set=-sys_ptrace,-dac_override,-dac_read_search'];
  const daemon = await logs.start({ wrapper });
  const [OWNER, STRANGER] = [61_001, 61_002];
  const service = new Child('cat', [], { uid: OWNER, gid: OWNER });
  t.after(() => service.kill());

  const isolates = [
    ['main', '0x5000', OWNER],
    ['worker', '0x7f0000001000', OWNER],
    ['falseWorker', '0x7f0000002000', STRANGER],
    ['falseMain', '0x6000', STRANGER],
  ];
  for (const [i, [name, address, uid]] of isolates.entries()) {
    fs.writeFileSync(logs.file('next'), tickLines(name, 0, 3));
    fs.chownSync(logs.file('next'), uid, uid);
    fs.renameSync(logs.file('next'), logs.file(`isolate-${address}-${service.process.pid}-v8.log`));
    await untilStatus(daemon, ({ events }) => events.received === 3 * (i + 1));
  }
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ samples }) => {
    const pids = isolates.map(([name]) => samples().find(({ leaf }) => leaf === name).pid);
    assert.deepEqual(
      pids.map((pid) => pid === pids[0]),
      [true, true, false, false],
    );
  });
});
