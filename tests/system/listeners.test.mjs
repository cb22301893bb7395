// Starting the daemon: its defaults, its sockets, and those of others.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { ANY_TCP_PORT, Daemon, newUnixAddress, startDaemon } from './support/daemon.mjs';
import { X } from './support/events.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { send } from './support/sender.mjs';

const ONE = { received: 1, rejected: 0 };
const EVENTS = [X('work', 0, 1)];

const hasIpv6 = os.networkInterfaces().lo?.some(({ address }) => address === '::1');
const socketFile = (address) => address.slice('unix:'.length);

async function startWithNoFlags(t) {
  const [cwd, runtime] = [scratchDir(), scratchDir()];
  const daemon = new Daemon(t, [], path.join(cwd, 'traces'), {
    cwd,
    env: { XDG_RUNTIME_DIR: runtime },
  });
  await daemon.untilListening();
  return { daemon, socket: path.join(runtime, 'traced/events.sock') };
}

async function assertRefusesToStart(address, out, mention) {
  const { status, stderr } = await traced(['run', '--listen', address, '--out', out]);
  assert.equal(status, 1, stderr);
  assert.match(stderr, mention);
}

test('with no flags it listens for its user only, and writes both formats to ./traces', async (t) => {
  const { daemon, socket } = await startWithNoFlags(t);
  const isPrivate = (file) => (fs.statSync(file).mode & 0o077) === 0;
  assert.ok(isPrivate(socket) || isPrivate(path.dirname(socket)));

  assert.deepEqual(await daemon.send(EVENTS), ONE);
  await assertEachOnce(t, await daemon.stop(), EVENTS);
  assert.deepEqual(daemon.addresses, [`unix:${socket}`]);
});

test('the line that it prints to copy sends an event', async (t) => {
  const { daemon } = await startWithNoFlags(t);
  const line = () => /^.*\{"name".*\n/m.exec(daemon.stderr)?.[0];
  await daemon.until(line, 'a line to copy');

  const pasted = await run('sh', ['-c', line()]);
  if (pasted.status === 127) return t.skip(`its program is not installed: ${pasted.stderr.trim()}`);
  assert.equal(pasted.status, 0, pasted.stderr);
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assert.equal(slices.length, 1);
  });
});

test('Unix and TCP listeners feed one file', async (t) => {
  const daemon = await startDaemon(t, { listen: [newUnixAddress(), ANY_TCP_PORT] });
  const events = [X('first', 0, 1), X('second', 2, 1)];
  for (const [i, address] of daemon.addresses.entries()) {
    assert.deepEqual(await send(address, [events[i]]), ONE);
  }
  await assertEachOnce(t, [await daemon.stopWithOneSegment()], events);
});

test('it listens on IPv6', { skip: !hasIpv6 && 'loopback has no IPv6 address' }, async (t) => {
  const daemon = await startDaemon(t, { listen: ['tcp:[::1]:0'] });
  assert.match(daemon.address, /^tcp:\[::1\]:[1-9]\d*$/);
  assert.deepEqual(await daemon.send(EVENTS), ONE);
  await assertEachOnce(t, await daemon.stop(), EVENTS);
});

test('a stale socket file is replaced, and a clean exit leaves none', async (t) => {
  const crashed = await startDaemon(t);
  crashed.process.kill('SIGKILL');
  await crashed.ended;
  assert.ok(fs.existsSync(socketFile(crashed.address)));

  const daemon = await startDaemon(t, { listen: [crashed.address] });
  assert.deepEqual(await daemon.send(EVENTS), ONE);
  await daemon.stop();
  assert.ok(!fs.existsSync(socketFile(daemon.address)));
});

for (const [kind, address] of Object.entries({ socket: newUnixAddress(), port: ANY_TCP_PORT })) {
  test(`the ${kind} of a live daemon is not taken from it`, async (t) => {
    const daemon = await startDaemon(t, { listen: [address] });
    await assertRefusesToStart(daemon.address, scratchDir(), /in use|another|already/i);
    assert.deepEqual(await daemon.send(EVENTS), ONE);
  });
}

test('two daemons do not share an output directory', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send(EVENTS);
  await assertRefusesToStart(newUnixAddress(), daemon.out, /in use|another|already/i);
  await assertEachOnce(t, await daemon.stop(), EVENTS);
});

test('a file that is not a socket is not replaced', async () => {
  const file = scratchFile('keep me', 'notes.txt');
  await assertRefusesToStart(`unix:${file}`, scratchDir(), /notes\.txt/);
  assert.equal(fs.readFileSync(file, 'utf8'), 'keep me');
});

test('a socket path that is too long is refused, not cut', async () => {
  const dir = scratchDir();
  const address = `unix:${path.join(dir, 'x'.repeat(120))}`;
  const { status, stderr } = await traced(['run', '--listen', address, '--out', scratchDir()]);
  assert.notEqual(status, 0);
  assert.match(stderr, /long/);
  assert.deepEqual(fs.readdirSync(dir), []);
});

test('an output directory that cannot be made stops the start', async () => {
  await assertRefusesToStart(newUnixAddress(), path.join(scratchFile(''), 'out'), /input\/out/);
});
