// The stream between hosts and collectors: its settings, what else may be in it, and its backlog.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { ControlledDaemon } from './support/controlled.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { diskFaults } from './support/disk-faults.mjs';
import { numbered, onWallClock } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { assertNames, collected, metricsOf, startFleet, untilFailing } from './support/fleet.mjs';
import {
  forwardAll,
  newServer,
  startCollector,
  startHost,
  startServer,
  STREAM,
  untilDrained,
} from './support/nats.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const VERSION_OFFSET = 4;

/** Resolves to the events, which are one segment of the host's. */
async function sendSegment(host, prefix, count = 10) {
  const events = onWallClock(numbered(prefix, count));
  await host.send(events);
  await host.flush();
  return events;
}

/** Resolves to the events and the message of each of a host's segments, taken out of the stream. */
async function intercepted(t, server, prefixes) {
  const host = await startHost(t, server.url);
  const events = [];
  for (const prefix of prefixes) events.push(await sendSegment(host, prefix));
  await host.stop();
  const messages = await server.messages();
  assert.equal(messages.length, prefixes.length);
  await server.api(`STREAM.PURGE.${STREAM}`);
  return messages.map((message, i) => ({ ...message, events: events[i] }));
}

async function publishAll(server, messages) {
  for (const { subject, data } of messages) await server.publish(subject, data);
}

test('the stream refuses rather than discards, and each consumer keeps order', async (t) => {
  const server = await startServer(t);
  await startCollector(t, server.url, { collect: { partitions: ['2-3', 15] } });
  await eventually(async () => assert.equal((await server.stream()).state.consumer_count, 3));

  const { config } = await server.api(`STREAM.INFO.${STREAM}`);
  const expected = { retention: 'workqueue', discard: 'new', storage: 'file', num_replicas: 1 };
  assert.deepEqual(config, { ...config, ...expected, max_age: 0, max_msgs_per_subject: -1 });
  for (const partition of [2, 3, 15]) {
    const consumer = await server.api(`CONSUMER.INFO.${STREAM}.partition-${partition}`);
    assert.deepEqual(consumer.config, {
      ...consumer.config,
      filter_subject: `traced.${partition}.*`,
      deliver_policy: 'all',
      ack_policy: 'explicit',
      max_deliver: -1,
      max_ack_pending: 1,
    });
  }
});

test('a batch that comes again is dropped, across a restart too', async (t) => {
  const server = await startServer(t);
  const [a, b, c] = await intercepted(t, server, ['a', 'b', 'c']);
  const first = await startCollector(t, server.url);
  await publishAll(server, [a, a, b, a, b]);
  await untilDrained(server);
  assert.equal((await first.report()).collect.batches_repeated, 3);
  await assertNames(await first.stopWithOneSegment(), [...a.events, ...b.events]);

  const second = await startCollector(t, server.url, {}, first.dir);
  await publishAll(server, [a, b, c, c]);
  await untilDrained(server);
  await assertNames((await second.stop())[1], c.events);
});

test('a message that is no batch is counted and marked, and costs nothing around it', async (t) => {
  const server = await startServer(t);
  const [a, b] = await intercepted(t, server, ['a', 'b']);
  const flipped = (offset) => b.data.map((byte, at) => (at === offset ? byte ^ 0x40 : byte));
  const damaged = ['', 'hello', b.data.subarray(0, 50), b.data.subarray(0, -1)];
  // In the host's id, its name, the segment's number, the first event's, and the events.
  damaged.push(...[9, 25, 90, 96, b.data.length - 20].map(flipped));
  await publishAll(server, [a, ...damaged.map((data) => ({ ...a, data })), b]);

  const collector = await startCollector(t, server.url);
  await untilDrained(server);
  assert.equal((await collector.report()).events.rejected, damaged.length);
  const outputs = await collector.stopWithOneSegment();
  await assertNames(outputs, [...a.events, ...b.events]);
  await inPerfetto(t, outputs, ({ lost }) => assert.equal(lost, damaged.length));
});

test('a batch of a later version stays in the stream, and holds up only its partition', async (t) => {
  const server = await startServer(t);
  const [a, b] = await intercepted(t, server, ['a', 'b']);
  const later = Buffer.from(b.data);
  later[VERSION_OFFSET]++;
  await server.publish('traced.0.later', later);
  await server.publish('traced.1.usual', a.data);

  const collector = await startCollector(t, server.url);
  await collector.until(() => /later version/.test(collector.stderr), 'the complaint');
  await collector.untilReceived(a.events.length);
  await assertNames(await collector.stopWithOneSegment(), a.events);
  const { message } = await server.api(`STREAM.MSG.GET.${STREAM}`, { seq: 3 });
  assert.deepEqual(Buffer.from(message.data, 'base64'), later);
});

test('collectors take the hosts of their own partitions', async (t) => {
  const server = await startServer(t);
  const hosts = [];
  for (const prefix of 'abcd') hosts.push(...(await intercepted(t, server, [prefix])));
  // Which partition a host falls into is chance, so here they are dealt out.
  for (const [i, partition] of [0, 7, 8, 15].entries()) {
    assert.match(hosts[i].subject, /^traced\.(\d|1[0-5])\.[0-9a-f]{32}$/);
    await server.publish(hosts[i].subject.replace(/\d+/, partition), hosts[i].data);
  }
  const halves = [];
  for (const partitions of ['0-7', '8-15']) {
    halves.push(await startCollector(t, server.url, { collect: { partitions } }));
  }
  await untilDrained(server);
  for (const [i, collector] of halves.entries()) {
    const events = hosts.slice(2 * i, 2 * i + 2).flatMap((host) => host.events);
    await assertNames(await collector.stopWithOneSegment(), events);
  }
});

test('a collector that gives up its partitions acknowledges what it has taken', async (t) => {
  const server = await startServer(t);
  const [host, faults] = [await startHost(t, server.url), diskFaults()];
  const config = { listen: [server.url], outputs: [{ dir: 'out' }] };
  const collector = new ControlledDaemon(t, scratchDir(), config, { env: faults.env });
  await collector.untilListening();
  faults.on('sync');
  const events = await sendSegment(host, 'a');
  await collector.untilReceived(events.length);
  await collector.reloadWith({ listen: [ANY_TCP_PORT] });
  faults.off('sync');
  await untilDrained(server);
  await assertEachOnce(t, await collector.stop(), events);
});

test('a full stream refuses, and what it refused arrives once there is room', async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url);
  const events = await sendSegment(host, 'a');
  await forwardAll(host);
  const { config } = await server.api(`STREAM.INFO.${STREAM}`);
  await server.api(`STREAM.UPDATE.${STREAM}`, { ...config, max_msgs: 2 });
  for (const prefix of 'bcd') events.push(...(await sendSegment(host, prefix)));
  await untilFailing(host, 'forward', /maximum messages|full/);
  assert.equal((await server.stream()).state.first_seq, 1);

  const collector = await startCollector(t, server.url);
  await assertNames(await collected({ server, host, collector }), events);
});

async function gaugesOf(daemon, link) {
  const rows = (await metricsOf(daemon)).matchAll(new RegExp(`^traced_${link}_(\\w+) (.*)`, 'gm'));
  return Object.fromEntries(Array.from(rows, ([, name, value]) => [name, Number(value)]));
}

test("status and metrics show a host's backlog and lag", async (t) => {
  const server = await newServer(t);
  const host = await startHost(t, server.url, { metrics: ANY_TCP_PORT });
  const started = Date.now();
  for (const prefix of 'ab') await sendSegment(host, prefix);
  const waiting = await eventually(async () => {
    const { forward } = await host.report();
    assert.ok(forward.error && forward.lag_seconds > 0.5 && forward.backlog_segments === 2);
    return forward;
  });
  assert.ok(waiting.lag_seconds < (Date.now() - started) / 1000 + 0.1);
  const { lag_seconds: lag, ...gauges } = await gaugesOf(host, 'forward');
  assert.ok(lag >= waiting.lag_seconds);
  assert.deepEqual(gauges, { ...gauges, backlog_bytes: waiting.backlog_bytes, failing: 1 });
  assert.match((await host.tryTo('status')).stdout.toString(), /forwarding to nats:\/\/127/);

  await server.start();
  await forwardAll(host);
  const bytes = (await server.messages()).reduce((sum, { data }) => sum + data.length, 0);
  assert.ok(waiting.backlog_bytes >= bytes);
  const after = await gaugesOf(host, 'forward');
  assert.deepEqual(after, {
    ...after,
    backlog_bytes: 0,
    lag_seconds: 0,
    bytes_total: bytes,
    failing: 0,
  });
});

test("status and metrics show a collector's backlog and lag", async (t) => {
  const server = await startServer(t);
  const [a, b] = await intercepted(t, server, ['a', 'b']);
  a.data[VERSION_OFFSET]++;
  await publishAll(server, [a, b]);
  const collector = await startCollector(t, server.url, { metrics: ANY_TCP_PORT });
  await eventually(async () => {
    const { collect } = await collector.report();
    assert.ok(collect.backlog_batches === 2 && collect.lag_seconds > 0.2);
  });
  const gauges = await gaugesOf(collector, 'collect');
  assert.equal(gauges.backlog_batches, 2);
  assert.ok(gauges.lag_seconds > 0.2 && gauges.lag_seconds < 60);
});

test('a reload adds, changes and removes the broker, at both ends', async (t) => {
  const [files, socket] = [{ dir: 'out' }, ANY_TCP_PORT];
  const { server: first, host, collector } = await startFleet(t, { host: { outputs: [files] } });
  const second = await startServer(t);
  const pass = async (server, prefix) => {
    await host.reloadWith({ outputs: [files, { forward: server.url }] });
    await collector.reloadWith({ listen: [server.url] });
    const events = await sendSegment(host, prefix);
    await forwardAll(host);
    await untilDrained(server);
    return events;
  };
  const events = [...(await pass(first, 'a')), ...(await pass(second, 'b'))];

  await host.reloadWith({ outputs: [files] });
  await collector.reloadWith({ listen: [socket] });
  await sendSegment(host, 'at home');
  assert.equal((await host.report()).forward, undefined);
  assert.equal((await collector.report()).collect, undefined);
  for (const server of [first, second]) {
    await eventually(async () => assert.equal((await server.monitor('connz')).num_connections, 0));
  }

  events.push(...(await pass(first, 'c')));
  await assertEachOnce(t, await collector.stop(), events);
});
