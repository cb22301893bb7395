// No sender can keep another out, by its traffic or by its number of connections.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import test from 'node:test';
import { ANY_TCP_PORT } from './support/daemon.mjs';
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
import { connect } from './support/sender.mjs';
import { assertSequences, eventLines, sendSequence } from './support/sequences.mjs';

const NOBODY = 65534;

/** Opens connections in turn, and resolves to them once the daemon has dealt with each. */
async function openMany(daemon, count, open) {
  const connections = [];
  while (connections.length < count) connections.push(await open());
  await untilStatus(daemon, (s) => s.connections.accepted + s.connections.refused >= count);
  return connections;
}

/** Sends one event on each connection, and resolves to the sequences that were answered. */
async function useEach(connections) {
  const answered = {};
  for (const [i, connection] of connections.entries()) {
    await connection.write(eventLines(`held${i}`, 0, 1));
    connection.socket.end();
    if (await connection.closed) answered[`held${i}`] = 1;
  }
  return answered;
}

test('200 connections under a limit of 64 descriptors', async (t) => {
  const daemon = await startObserved(t, completed(), { wrapper: ['prlimit', '--nofile=64'] });
  await sendSequence(daemon, 'before', 10);
  const held = await openMany(daemon, 200, () => connect(daemon.address));
  const { connections } = await untilStatus(
    daemon,
    (status) => status.connections.open + status.connections.refused === 200,
  );
  assert.ok(connections.open >= 16 && connections.open < 64, `${connections.open} are open`);
  await daemon.rotate();

  const answered = await useEach(held);
  assert.equal(Object.keys(answered).length, connections.open);
  await sendSequence(daemon, 'after', 10);
  await assertSequences(t, await daemon.stop(), { before: 10, ...answered, after: 10 });
  const logged = logLines(daemon, /refused/).length;
  assert.ok(logged >= 1 && logged <= 20, daemon.stderr);
});

/** A socket that any user can reach, and a way to connect to it as nobody. */
function sharedSocket(t) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-test-'));
  t.after(() => fs.rmSync(dir, { recursive: true }));
  const file = path.join(dir, 'events.sock');
  return {
    listen: `unix:${file}`,
    connectAsOther(address) {
      for (const item of [dir, file]) fs.chmodSync(item, 0o777);
      process.seteuid(NOBODY);
      try {
        return connect(address);
      } finally {
        process.seteuid(0);
      }
    },
  };
}

const loopback = () => ({
  listen: ANY_TCP_PORT,
  connectAsOther: (address) => connect(address, { localAddress: '127.0.0.2' }),
});

for (const [holder, place, skip] of [
  ['address', loopback, false],
  ['user', sharedSocket, process.getuid() !== 0 && 'only root can connect as another user'],
]) {
  test(`one ${holder} cannot take all connections`, { skip }, async (t) => {
    const { listen, connectAsOther } = place(t);
    const config = completed({ listen: [listen], limits: { connections: 10 } });
    const daemon = await startObserved(t, config);
    const held = await openMany(daemon, 15, () => connectAsOther(daemon.address));
    await sendSequence(daemon, 'newcomer', 10);

    const { refused, displaced } = (await statusOf(daemon)).connections;
    assert.deepEqual({ refused, displaced }, { refused: 5, displaced: 1 });
    const answered = await useEach(held);
    assert.equal(Object.keys(answered).length, 9);
    await assertSequences(t, await daemon.stop(), { newcomer: 10, ...answered });
  });
}

test('a quiet sender is answered while a flood waits for room in the spool', async (t) => {
  const config = completed({ state: scratchDir(), limits: { spool: '8MiB' } });
  const daemon = await startObserved(t, { ...config, rotate: { size: '1MiB' } });
  const repair = breakDir(daemon.out);
  const flood = sendSequence(daemon, 'flood', 200_000);
  await untilStatus(daemon, ({ spool }) => spool.senders_paused);

  await sendSequence(daemon, 'quiet', 10);
  const { spool, events } = await statusOf(daemon);
  assert.ok(spool.senders_paused && events.received < 200_000, 'the flood still waits');
  repair();
  await flood;
  await assertSequences(t, await daemon.stop(), { flood: 200_000, quiet: 10 });
});

for (const [what, start, filler] of [
  ['bad lines', '', '{"name":oops}\n'],
  ['one endless line', '{"name":"', 'x'],
  ['endless nesting', '{"args":', '['],
]) {
  test(`a flood of ${what} holds up no other sender`, async (t) => {
    const daemon = await startObserved(t);
    const garbage = await connect(daemon.address);
    const chunk = Buffer.from(filler.repeat((1 << 20) / filler.length));
    await garbage.write(eventLines('noisy', 0, 1) + start);
    let isOver = false;
    const flood = (async () => {
      for (let mib = 0; mib < 8 || !isOver; mib++) {
        assert.ok(mib < 4096, 'the others are answered before the flood ends');
        await garbage.write(chunk);
      }
    })();

    const expected = { noisy: 1 };
    for (let i = 0; i < 10; i++)
      await sendSequence(daemon, `quiet${i}`, (expected[`quiet${i}`] = 5));
    isOver = true;
    await flood;
    const { received, rejected } = await garbage.finish();
    assert.equal(rejected, received - 1);
    assert.equal((await flushed(daemon)).events.rejected, rejected);
    await assertSequences(t, await daemon.stop(), expected);
  });
}
