// A fleet loses and repeats nothing while its broker, its disks or its daemons are away.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { eventually } from './support/eventually.mjs';
import { failedCalls, unlessStrace } from './support/failed-calls.mjs';
import {
  forwardAll,
  newServer,
  startCollector,
  startHost,
  startServer,
  STREAM,
  untilDrained,
} from './support/nats.mjs';
import { breakDir, completed, logLines, startObserved, untilStatus } from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { assertSequences, sendSequence } from './support/sequences.mjs';

const untilReport = (daemon, condition) =>
  eventually(async () => {
    const report = await daemon.report();
    assert.ok(condition(report), `gave up waiting for ${condition}: ${JSON.stringify(report)}`);
    return report;
  });

const waitingIn = async (server) => (await server.stream()).state.messages;

/** Resolves once `times` more rounds of requests have reached the broker from its clients. */
async function untilHeardAgain(server, times) {
  for (let round = 0; round < times; round++) {
    const { in_msgs: before } = await server.monitor('varz');
    await eventually(async () => assert.ok((await server.monitor('varz')).in_msgs > before));
  }
}

/** The queue files that hold more than the mark of how far they have been sent. */
const queuedIn = (host) =>
  fs
    .readdirSync(path.join(host.dir, 'state'))
    .filter((name) => name.endsWith('.batches'))
    .filter((name) => fs.statSync(path.join(host.dir, 'state', name)).size > 16);

/** Sends a sequence, notes it in `expected`, and closes its segment. */
async function sendSegment(host, expected, count) {
  const name = `s${Object.keys(expected).length}`;
  await sendSequence(host, name, count);
  expected[name] = count;
  await host.tryTo('flush');
}

/** A collector, by default a new one, takes all that the broker has, and has written `expected`. */
async function assertCollected(t, server, expected, collector = undefined) {
  collector ??= await startCollector(t, server.url);
  await untilDrained(server);
  await assertSequences(t, await collector.stop(), expected);
}

test('batches wait through an outage of the broker, and a kill of the host in it', async (t) => {
  const server = await startServer(t);
  const collector = await startCollector(t, server.url);
  const first = await startHost(t, server.url);
  const expected = {};
  await sendSegment(first, expected, 1000);
  await forwardAll(first);

  await server.kill();
  await sendSegment(first, expected, 1000);
  await sendSequence(first, 'only spooled', (expected['only spooled'] = 1000));
  await first.kill();
  const second = await startHost(t, server.url, {}, first.dir);
  await sendSegment(second, expected, 1000);
  await untilReport(second, ({ forward }) => forward.error && forward.backlog_segments === 3);

  await server.start();
  await forwardAll(second);
  await second.stop();
  assert.deepEqual(queuedIn(second), []);
  await assertCollected(t, server, expected, collector);
});

test('with the broker down a host stops at once, and its next start sends', async (t) => {
  const server = await newServer(t);
  const first = await startHost(t, server.url);
  await sendSequence(first, 'a', 1000);
  const startMs = performance.now();
  await first.stop();
  assert.ok(performance.now() - startMs < 8000, 'it does not wait as for an election');
  assert.match(first.stderr, /stopping with .* not yet forwarded/);

  await server.start();
  await (await startHost(t, server.url, {}, first.dir)).stop();
  await assertCollected(t, server, { a: 1000 });
});

test('a copy of a state directory is a host of its own', async (t) => {
  const server = await startServer(t);
  const collector = await startCollector(t, server.url);
  const first = await startHost(t, server.url);
  const expected = {};
  await sendSegment(first, expected, 1000);
  await forwardAll(first);
  await first.stop();

  const copy = scratchDir();
  fs.cpSync(path.join(first.dir, 'state'), path.join(copy, 'state'), { recursive: true });
  for (const [name, dir] of Object.entries({ original: first.dir, copy })) {
    const host = await startHost(t, server.url, {}, dir);
    await sendSequence(host, name, (expected[name] = 1000));
    assert.match((await host.tryTo('flush')).stderr, /queued for the broker/);
    await host.stop();
  }
  await assertCollected(t, server, expected, collector);
});

test('a host that is restored from a snapshot loses and repeats nothing', async (t) => {
  const server = await startServer(t);
  const first = await startHost(t, server.url);
  const [state, backup] = [path.join(first.dir, 'state'), scratchDir()];
  const expected = {};
  await sendSegment(first, expected, 10);
  await forwardAll(first);
  await sendSequence(first, 'in the snapshot', (expected['in the snapshot'] = 10));
  fs.cpSync(state, backup, { recursive: true });
  for (let i = 0; i < 3; i++) await sendSegment(first, expected, 10);
  await first.stop();

  // The directory itself stays, as it does on a restored disk.
  for (const name of fs.readdirSync(state)) fs.rmSync(path.join(state, name));
  fs.cpSync(backup, state, { recursive: true });
  const restored = await startHost(t, server.url, {}, first.dir);
  await sendSegment(restored, expected, 10);
  await restored.stop();
  await assertCollected(t, server, expected);
});

test('a host and a collector stop although the broker hangs', async (t) => {
  const server = await startServer(t);
  const [host, collector] = [await startHost(t, server.url), await startCollector(t, server.url)];
  const expected = {};
  await sendSegment(host, expected, 10);
  await forwardAll(host);
  server.child.process.kill('SIGSTOP');
  await sendSegment(host, expected, 10);
  await Promise.all([host.stop(), collector.stop()]);
  assert.equal(queuedIn(host).length, 1);

  server.child.process.kill('SIGCONT');
  await (await startHost(t, server.url, {}, host.dir)).stop();
  const next = await startCollector(t, server.url, {}, collector.dir);
  await assertCollected(t, server, expected, next);
});

test('past the backlog, segments wait in the spool, and all are sent later', async (t) => {
  const server = await newServer(t);
  const host = await startHost(t, server.url, { forward: { backlog: '1KiB' } });
  const expected = {};
  for (let i = 0; i < 4; i++) await sendSegment(host, expected, 5000);
  const { outputs } = await host.report();
  assert.match(outputs[0].error, /have filled "backlog"/);
  assert.equal(outputs[0].segments_behind, 3);
  assert.equal(queuedIn(host).length, 1);

  await server.start();
  await untilReport(host, (now) => !now.outputs[0].segments_behind && !now.outputs[0].error);
  await host.stop();
  assert.equal(logLines(host, /loses its oldest/).length, 0);
  await assertCollected(t, server, expected);
});

test('past the backlog and the spool, files go on and what is not sent is counted', async (t) => {
  const server = await newServer(t);
  const host = await startHost(t, server.url, {
    forward: { backlog: '1KiB' },
    outputs: [{ dir: 'out' }],
    limits: { spool: '1MiB' },
  });
  const expected = {};
  for (let i = 0; i < 8; i++) await sendSegment(host, expected, 5000);
  const skipped = (await host.report()).outputs[1].segments_skipped;
  assert.ok(skipped > 0);
  assert.equal(logLines(host, /loses its oldest segments/).length, 1);

  await server.start();
  await untilReport(host, (now) => !now.outputs[1].segments_behind && !now.outputs[1].error);
  await assertSequences(t, await host.stop(), expected);
  const sent = Object.entries(expected).filter((_, index) => index === 0 || index > skipped);
  await assertCollected(t, server, Object.fromEntries(sent));
});

test('a collector that is killed goes on from its state, and still knows a repeat', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const expected = {};
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  const [batch] = await server.messages();
  const first = await startCollector(t, server.url);
  await untilDrained(server);
  await first.kill();
  assert.deepEqual(first.files(), [], 'the events are in its spool alone');

  await server.publish(batch.subject, batch.data);
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  const second = await startCollector(t, server.url, {}, first.dir);
  await untilDrained(server);
  assert.equal((await second.report()).collect.batches_repeated, 1);
  await assertCollected(t, server, expected, second);
});

test('a collector whose spool is full acknowledges nothing until it has room', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const collector = await startCollector(t, server.url, {
    state: 'state',
    limits: { spool: '1MiB' },
  });
  const repair = breakDir(collector.out);
  const expected = {};
  for (let i = 0; i < 8; i++) await sendSegment(host, expected, 10_000);
  await forwardAll(host);
  const { batches_sent: sent } = (await host.report()).forward;
  const full = await untilReport(collector, ({ spool }) => spool.bytes >= 1 << 20);
  await host.stop();

  // An acknowledgement would come before the collector's later requests.
  await eventually(async () =>
    assert.ok((await waitingIn(server)) <= sent - full.collect.batches_received),
  );
  await untilHeardAgain(server, 2);
  const { collect } = await collector.report();
  assert.equal(collect.batches_received, full.collect.batches_received);
  assert.ok(collect.batches_received < sent);
  assert.equal(await waitingIn(server), sent - collect.batches_received);

  repair();
  await assertCollected(t, server, expected, collector);
});

test('a batch that cannot be synced is not acknowledged', { skip: unlessStrace }, async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const expected = {};
  await sendSegment(host, expected, 1000);
  await forwardAll(host);

  const syncs = failedCalls('fdatasync', ['-e', 'inject=fdatasync:error=EIO']);
  const config = completed({ listen: [server.url] });
  const failing = await startObserved(t, config, { wrapper: syncs.wrapper });
  await untilStatus(failing, ({ collect }) => collect.batches_received === 1);
  await syncs.untilRetried(/EIO/);
  await untilHeardAgain(server, 1);
  assert.match(syncs.lines().join('\n'), /fdatasync\(\d+<.*\.segment>/);
  assert.match(failing.stderr, /cannot write the spool.*Input\/output error/);
  assert.equal(await waitingIn(server), 1);

  await failing.kill();
  await assertCollected(t, server, expected, await startObserved(t, config));
});

test("when the broker's store is wiped, running daemons make the stream again", async (t) => {
  const server = await startServer(t);
  const [host, collector] = [await startHost(t, server.url), await startCollector(t, server.url)];
  const expected = {};
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  await untilDrained(server);

  await server.kill();
  fs.rmSync(path.join(server.dir, 'jetstream'), { recursive: true });
  await server.start();
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  await untilDrained(server);

  await server.api(`STREAM.DELETE.${STREAM}`);
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  await assertCollected(t, server, expected, collector);
});

// A server that is killed between deleting a message and saving its consumer is left like this.
test('a consumer that waits for a message which is gone is made again', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  await sendSegment(host, {}, 10);
  await forwardAll(host);
  const first = await startCollector(t, server.url);
  await untilDrained(server);
  await first.stop();

  // Nobody takes the first of these, so the server never looks past it.
  await server.publish(`${STREAM}.other.host`, 'stays');
  await sendSegment(host, {}, 10);
  await forwardAll(host);
  const { message } = await server.api(`STREAM.MSG.GET.${STREAM}`, { seq: 3 });
  const consumer = `${STREAM}.partition-${message.subject.split('.')[1]}`;
  // A delivery has the batch's own subject, so this client does not take it for the reply.
  await assert.rejects(server.api(`CONSUMER.MSG.NEXT.${consumer}`), /no reply/);
  assert.equal((await server.api(`CONSUMER.INFO.${consumer}`)).num_ack_pending, 1);
  const consumers = path.join(server.dir, 'jetstream/$G/streams', STREAM, 'obs');
  const saved = scratchDir();
  fs.cpSync(consumers, saved, { recursive: true });
  await server.api(`STREAM.MSG.DELETE.${STREAM}`, { seq: 3 });
  await server.kill();
  fs.cpSync(saved, consumers, { recursive: true });
  await server.start();

  await sendSequence(host, 'behind', 1000);
  await forwardAll(host);
  const collector = await startCollector(t, server.url);
  await collector.untilReceived(1000);
  assert.equal(logLines(collector, /consumer for partition \d+ is stuck/).length, 1);
  await assertSequences(t, await collector.stop(), { behind: 1000 });
});

// A server that is killed may forget its last deletions.
test('batches that come back after they were acknowledged are cleared away', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const expected = {};
  for (let i = 0; i < 3; i++) await sendSegment(host, expected, 1000);
  await forwardAll(host);
  const messages = path.join(server.dir, 'jetstream/$G/streams', STREAM, 'msgs');
  const saved = scratchDir();
  fs.cpSync(messages, saved, { recursive: true });
  const collector = await startCollector(t, server.url);
  await untilDrained(server);

  server.child.process.kill('SIGTERM');
  await server.child.ended;
  fs.rmSync(messages, { recursive: true });
  fs.cpSync(saved, messages, { recursive: true });
  await server.start();
  // Once this is acknowledged, the server can no longer deliver the last of the three.
  await sendSegment(host, expected, 1000);
  await forwardAll(host);
  await untilReport(collector, ({ collect }) => collect.batches_repeated >= 2);
  await assertCollected(t, server, expected, collector);
});

// Refused repeats make the replicas of nats-server 2.9 disagree after a crash.
test('a batch has no id by which the broker would refuse a repeat', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  await sendSegment(host, {}, 10);
  await forwardAll(host);
  const { message } = await server.api(`STREAM.MSG.GET.${STREAM}`, { seq: 1 });
  assert.equal(message.hdrs, undefined);
});

test('a host sends less and less often to a broker that is full', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const { config } = await eventually(() => server.api(`STREAM.INFO.${STREAM}`));
  await server.api(`STREAM.UPDATE.${STREAM}`, { ...config, max_bytes: 100 });
  const expected = {};
  const startMs = performance.now();
  await sendSegment(host, expected, 20_000);
  const { forward } = await untilReport(
    host,
    (now) => now.forward.error && now.forward.backlog_bytes,
  );
  const tries = await eventually(async () => {
    const sofar = (await server.monitor('varz')).in_bytes / forward.backlog_bytes;
    assert.ok(sofar > 3.5, `${sofar} tries`);
    return sofar;
  });
  // The first pause is 250 ms, and three like it would be over sooner.
  assert.ok(performance.now() - startMs > 2000, 'the pauses grow');
  assert.match(forward.error, /maximum bytes/);
  assert.ok(tries > 1 && tries < 8, `${tries} tries`);

  await server.api(`STREAM.UPDATE.${STREAM}`, config);
  await forwardAll(host);
  await assertCollected(t, server, expected);
});

test('reloads that replace both links under load lose and repeat nothing', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url, { rotate: { every: '100ms' } });
  const collector = await startCollector(t, server.url);
  const expected = {};
  for (let round = 0; round < 6; round++) {
    // Two spellings of one broker.
    const url = round % 2 ? server.url : `${server.url},${server.url}`;
    await Promise.all([
      sendSequence(host, `r${round}`, (expected[`r${round}`] = 30_000)),
      host.reloadWith({ outputs: [{ forward: url }] }),
      collector.reloadWith({ listen: [url] }),
    ]);
  }
  await host.stop();
  await assertCollected(t, server, expected, collector);
  assert.doesNotMatch(collector.stderr, /another collector/);
});
