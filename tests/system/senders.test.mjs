// Who is who: which connections make one process, and which stay apart.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertOutline } from './support/assertions.mjs';
import { ANY_TCP_PORT, startDaemon } from './support/daemon.mjs';
import { B, E, EPOCH_NS, onWallClock, processName, senderName, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect, sendFromAnotherProcess } from './support/sender.mjs';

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
