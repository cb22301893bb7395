// `traced status` and `traced flush`, and the socket that they use.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce, named } from './support/assertions.mjs';
import { outputsAt, traced } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT, Daemon, newUnixAddress } from './support/daemon.mjs';
import { ndjson, numbered } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { scratchDir } from './support/paths.mjs';
import { connect, send } from './support/sender.mjs';

const fates = (received, rejected, filtered, pending, written) => ({
  received,
  rejected,
  filtered,
  pending,
  written,
});

/** A daemon that has had 5 + 3 events and 2 bad lines from `near`, and 40 events from `far`. */
async function startBusy(t) {
  const daemon = await startControlled(t, {
    listen: [
      { address: newUnixAddress(), name: 'near' },
      { address: ANY_TCP_PORT, name: 'far' },
    ],
    rules: [{ drop: "name ~ '^noise'" }],
    outputs: [{ dir: 'out' }, { dir: 'few', rules: [{ keep: "name ~ '^near'" }] }],
  });
  await daemon.send(`${ndjson([...numbered('near', 5), ...numbered('noise', 3)])}{oops\n{oops\n`);
  await send(daemon.addresses[1], numbered('far', 40));
  return daemon;
}

test('status counts events as pending until their files are written', async (t) => {
  const daemon = await startBusy(t);
  const before = await daemon.report();
  assert.deepEqual(before.events, fates(50, 2, 0, 48, 0));
  assert.ok(before.spool.bytes > 0);

  await daemon.flush();
  assert.deepEqual((await daemon.report()).events, fates(50, 2, 3, 0, 45));
  await assertEachOnce(t, daemon.segments(), [...numbered('near', 5), ...numbered('far', 40)]);
});

test('status --json breaks the counts down by source, reason, rule and output', async (t) => {
  const daemon = await startBusy(t);
  await daemon.flush();
  const report = await daemon.report();

  const near = named(report.sources, 'near');
  assert.deepEqual(near, { ...near, ...fates(10, 2, 3, 0, 5) });
  assert.equal(named(report.sources, 'far').written, 40);
  assert.deepEqual(near.reasons.rejected, { bad_json: 2 });
  assert.deepEqual(report.reasons.rejected, { bad_json: 2 });
  assert.equal(report.largest_source, 'far');
  assert.deepEqual(
    report.rules.map(({ matched, dropped }) => [matched, dropped]),
    [
      [3, 3],
      [5, 40],
    ],
  );
  assert.deepEqual(
    report.outputs.map((output) => output.events_written),
    [45, 5],
  );
  assert.equal(report.pid, daemon.process.pid);
  assert.ok(report.memory.resident_bytes > 0);
  assert.ok(report.memory.resident_bytes <= daemon.peakMiB() * 2 ** 20);
  assert.match(report.errors[0].text, /near/);
});

test('status gives the same in words', async (t) => {
  const daemon = await startBusy(t);
  await daemon.flush();
  const text = await daemon.ask('status');
  assert.match(text, /received +written +filtered +rejected +pending +source/);
  assert.match(text, /^ +10 +5 +3 +2 +0 +near\n +2 rejected: bad_json$/m);
  assert.match(text, /^ +50 +45 +3 +2 +0 +\(all\)$/m);
  assert.match(text, /^ +3 +3 +.*\^noise/m);
  assert.match(text, /largest source is far/);
  assert.match(text, /Last errors/);
});

test('status counts open connections', async (t) => {
  const daemon = await startControlled(t);
  const [first] = [await connect(daemon.address), await connect(daemon.address)];
  await first.finish();
  await eventually(async () => {
    const { open, accepted, refused } = (await daemon.report()).connections;
    assert.deepEqual([open, accepted, refused], [1, 2, 0]);
  });
});

test('flush prints exactly the new files, which are whole by then', async (t) => {
  const daemon = await startControlled(t);
  for (const events of [numbered('a', 20_000), numbered('b', 3)]) {
    await daemon.send(events);
    const files = await daemon.flush();
    const outputs = outputsAt(files[0].replace(/\.(pftrace|speedscope\.json)$/, ''));
    assert.deepEqual(files.sort(), Object.values(outputs));
    await assertEachOnce(t, [outputs], events);
  }
  assert.deepEqual(await daemon.flush(), []);
  assert.equal(daemon.files().length, 4);
});

test('flush includes what a sender has written without waiting for a receipt', async (t) => {
  const daemon = await startControlled(t);
  const connection = await connect(daemon.address);
  await connection.write(numbered('n', 10));
  await daemon.flush();
  await assertEachOnce(t, daemon.segments(), numbered('n', 10));
});

test('flushes at the same time all return, after the files are there', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send(numbered('n', 20_000));
  const flushAndCount = async () => [await daemon.flush(), daemon.files().length];
  const results = await Promise.all(Array.from({ length: 6 }, flushAndCount));
  assert.deepEqual(new Set(results.map(([, count]) => count)), new Set([2]));
  assert.equal(new Set(results.flatMap(([files]) => files)).size, 2);
});

test('flush fails while an output cannot be written, and the events wait', async (t) => {
  const daemon = await startControlled(t, { state: 'state' });
  fs.rmSync(daemon.out, { recursive: true, force: true });
  fs.writeFileSync(daemon.out, 'not a directory');
  await daemon.send(numbered('n', 3));
  const { status, stderr } = await daemon.tryTo('flush');
  assert.equal(status, 1);
  assert.match(stderr, /out/);
  const report = await daemon.report();
  assert.equal(report.events.pending, 3);
  assert.ok(report.outputs[0].error);

  fs.rmSync(daemon.out);
  fs.mkdirSync(daemon.out);
  await daemon.flush();
  await assertEachOnce(t, daemon.segments(), numbered('n', 3));
});

test("with no flag, the commands find the user's own daemon", async (t) => {
  const [cwd, env] = [scratchDir(), { XDG_RUNTIME_DIR: scratchDir() }];
  const daemon = new Daemon(t, [], path.join(cwd, 'traces'), { cwd, env });
  await daemon.untilListening();
  await daemon.send(numbered('n', 2));
  const { stdout } = await traced(['status', '--json'], { env });
  assert.equal(JSON.parse(stdout).pid, daemon.process.pid);
  assert.equal((await traced(['flush'], { env })).status, 0);
  await assertEachOnce(t, daemon.segments(), numbered('n', 2));
});

test('the socket is private, survives a crash, and goes at exit', async (t) => {
  const crashed = await startControlled(t);
  assert.equal(fs.statSync(crashed.control).mode & 0o777, 0o600);
  await crashed.kill();

  const daemon = await startControlled(t, {}, crashed.dir);
  assert.equal((await daemon.report()).pid, daemon.process.pid);
  await daemon.stop();
  assert.ok(!fs.existsSync(daemon.control));
  for (const command of ['status', 'flush', 'reload']) {
    const { status, stdout, stderr } = await daemon.tryTo(command);
    assert.deepEqual([status, stdout.length], [1, 0]);
    assert.match(stderr, /control\.sock.*traced run/);
  }
});

test('a second daemon does not take over the socket', async (t) => {
  const daemon = await startControlled(t);
  const second = await traced(['run', '--listen', newUnixAddress(), '--control', daemon.control]);
  assert.equal(second.status, 1);
  assert.match(second.stderr, /already in use/);
  assert.equal((await daemon.report()).pid, daemon.process.pid);
});

test('the events socket is not mistaken for the control socket', async (t) => {
  const daemon = await startControlled(t);
  const { status, stderr } = await traced(['status', '--control', daemon.address.slice(5)]);
  assert.equal(status, 1);
  assert.match(stderr, /control socket/);
});

test('bad requests and silent clients keep nobody out', async (t) => {
  const daemon = await startControlled(t);
  const address = `unix:${daemon.control}`;
  for (const request of ['\n', 'null\n', '[1]\n', '{"command":7}\n', '{"command":"x"}\n', '{\n']) {
    assert.ok((await send(address, request)).error, request);
  }
  const endless = await connect(address);
  await endless.write('x'.repeat(10_000));
  assert.equal(await endless.closed, '');

  for (let i = 0; i < 40; i++) await eventually(() => connect(address));
  await eventually(async () => assert.equal((await daemon.report()).pid, daemon.process.pid));
});
