// What each message of keep_trace in a fleet costs, and what large fleets would then need.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { crossingTrace, mark } from '../system/support/crossing-traces.mjs';
import { STREAM } from '../system/support/nats.mjs';
import { KEPT_STREAM, patiently, range, sum } from '../system/support/trace-fleet.mjs';
import { KEEP_FAILED, sendTraces, withFleet } from './fleet-traces-load.mjs';
import { LightClient } from './light-client.mjs';
import { MB, printTable } from './report.mjs';

const ID_BYTES = 16;
const MOST_IDS = 4096;
const HEADER = Buffer.from('TRCA\x01\0\0\0', 'latin1');
const LIGHT_CONSUMERS = 500;
const SMALL_BATCHES = 500;
const PARTITIONS = 16;
const TICK_MS = 10;
/** As a host's, except that no count of messages ends it. */
const PULL = { batch: 1e6, max_bytes: 256 * 1024, expires: 60e9, idle_heartbeat: 1e9 };

/** A message with `count` ids: those in `known`, which are hex, and random ones. */
export function announcement(count, known = []) {
  const ids = randomBytes(count * ID_BYTES);
  ids.write(known.join(''), 'hex');
  return Buffer.concat([HEADER, ids]);
}

const cpuOf = (children) => sum(children.map((child) => child.cpuSeconds()));
const brokersOf = (fleet) => fleet.brokers.map(({ child }) => child);

/** Calls `act(i)` at an even rate. */
export async function paced(perSecond, seconds, act) {
  const startMs = performance.now();
  for (let i = 0; i < perSecond * seconds; i++) {
    const earlyMs = startMs + (i / perSecond) * 1000 - performance.now();
    if (earlyMs > 0) await sleep(Math.max(earlyMs, TICK_MS));
    act(i);
  }
  await sleep(Math.max(0, startMs + seconds * 1000 - performance.now()));
}

/** Resolves to the CPU seconds that `children` spend during `work`, beyond `idleCores`. */
async function spent(children, work, idleCores = 0) {
  const [before, startMs] = [cpuOf(children), performance.now()];
  await work();
  return cpuOf(children) - before - (idleCores * (performance.now() - startMs)) / 1000;
}

const idleCores = async (children, seconds) =>
  (await spent(children, () => sleep(seconds * 1000))) / seconds;

/** Resolves to a fleet's one host, once that has made the stream of announcements. */
async function startWithHost(fleet) {
  await fleet.startBrokers();
  await fleet.startHosts([KEEP_FAILED]);
  await fleet.leaderOf(KEPT_STREAM);
  return fleet.hosts[0];
}

/** A host's CPU seconds, beside 1,000 spans a second of its own. */
const hostCosts = (seconds) =>
  withFleet(async (fleet) => {
    const host = await startWithHost(fleet);
    const client = await LightClient.connect(fleet.t, fleet.brokers[0].port);
    const received = async () => (await host.daemon.report()).announcements.received;
    let seed = 0;
    const ownLoad = (failing) =>
      sendTraces({ seed: seed++, tracesPerSecond: 500, seconds }, ([part], n) => {
        if (failing && n % 100 === 0) mark(part.spans[0], 'failed');
        return [{ host, part }];
      });
    // A flush before each phase keeps rotation out of it.
    const phase = async (work) => {
      await host.daemon.flush();
      return (await spent([host.daemon], work)) / seconds;
    };
    const announced = (perSecond, ids) =>
      phase(async () => {
        const due = (await received()) + perSecond * seconds * ids;
        const publish = () => client.publish(KEPT_STREAM, announcement(ids));
        await Promise.all([ownLoad(false), paced(perSecond, seconds, publish)]);
        await patiently(async () => assert.ok((await received()) >= due, 'the host keeps up'));
      });

    const idle = await phase(() => sleep(seconds * 1000));
    const quiet = await phase(() => ownLoad(false));
    const oneMessage = await announced(1, 1);
    const manyIds = await announced(5, MOST_IDS);
    const manyMessages = await announced(2000, 1);
    const keeping = await phase(() => ownLoad(true));
    const id = (manyIds - oneMessage) / (5 * MOST_IDS);
    return {
      idle,
      quiet,
      step: keeping - quiet,
      id,
      message: (manyMessages - oneMessage) / 2000 - id,
    };
  });

/** Each has a connection, and keeps one pull open. */
async function addConsumers(fleet, config) {
  for (const i of range(LIGHT_CONSUMERS)) {
    const broker = fleet.brokers[i % fleet.brokers.length];
    const request = { stream_name: KEPT_STREAM, config };
    const { name } = await broker.api(`CONSUMER.CREATE.${KEPT_STREAM}`, request);
    const client = await LightClient.connect(fleet.t, broker.port);
    const subject = `$JS.API.CONSUMER.MSG.NEXT.${KEPT_STREAM}.${name}`;
    client.onPullEnded = () => client.publish(subject, JSON.stringify(PULL));
    client.onPullEnded();
  }
}

/** The CPU seconds and the bytes of all three brokers together. */
const brokerCosts = (seconds) =>
  withFleet(async (fleet) => {
    const host = await startWithHost(fleet);
    const [brokers, leader] = [brokersOf(fleet), await fleet.leaderOf(KEPT_STREAM)];
    const consumers = async () => (await leader.api(`CONSUMER.LIST.${KEPT_STREAM}`)).consumers;
    const { config } = await patiently(async () => (await consumers())[0] ?? assert.fail());
    await host.end('stop');
    const total = async (key) =>
      sum((await Promise.all(fleet.brokers.map((one) => one.monitor('varz')))).map((v) => v[key]));
    const client = await LightClient.connect(fleet.t, fleet.brokers[0].port);
    const publish = (perSecond, ids) =>
      paced(perSecond, seconds, () => client.publish(KEPT_STREAM, announcement(ids)));

    const idle = await idleCores(brokers, seconds);
    const published = (await spent(brokers, () => publish(1000, 1), idle)) / (1000 * seconds);

    const bytesBefore = await total('mem');
    await addConsumers(fleet, {
      ...config,
      deliver_policy: 'new',
      name: undefined,
      opt_start_time: undefined,
    });
    const consumer = ((await idleCores(brokers, seconds)) - idle) / LIGHT_CONSUMERS;
    const consumerBytes = ((await total('mem')) - bytesBefore) / LIGHT_CONSUMERS;

    const deliveries = async () => {
      const page = await leader.api(`CONSUMER.LIST.${KEPT_STREAM}`);
      const light = page.consumers.filter((one) => one.config.deliver_policy === 'new');
      return (sum(light.map((one) => one.delivered.consumer_seq)) * LIGHT_CONSUMERS) / light.length;
    };
    const perDelivery = async (perSecond, ids) => {
      const before = await deliveries();
      const others = idle + consumer * LIGHT_CONSUMERS + published * perSecond;
      const cpu = await spent(brokers, () => publish(perSecond, ids), others);
      const count = (await deliveries()) - before;
      assert.ok(count > 0.8 * perSecond * seconds * LIGHT_CONSUMERS, `only ${count} deliveries`);
      return cpu / count;
    };
    const delivery = await perDelivery(100, 1);
    const deliveredId = ((await perDelivery(20, 500)) - delivery) / 500;
    return { published, consumer, consumerBytes, delivery, deliveredId };
  });

/** Batches of two spans wait in one partition, and then a collector takes them. */
const batchCosts = () =>
  withFleet(async (fleet) => {
    await fleet.startBrokers();
    await fleet.startHosts([{}]);
    const [[host], brokers] = [fleet.hosts, brokersOf(fleet)];
    const leader = await fleet.leaderOf(STREAM);
    const waiting = async () => (await fleet.streamsAt(leader))[STREAM].state.messages;
    const idle = await idleCores(brokers, 3);
    const publishAll = async () => {
      for (const n of range(SMALL_BATCHES)) {
        await host.post(crossingTrace(0, n).slice(0, 1));
        host.daemon.process.kill('SIGUSR1');
        await sleep(TICK_MS);
      }
      await fleet.untilForwarded();
    };
    const publishing = await spent(brokers, publishAll, idle);
    const batches = await waiting();

    await fleet.startCollectors(1);
    const untilLeft = async (most) => {
      for (; ; await sleep(2 * TICK_MS)) {
        const left = await waiting();
        if (left > most) continue;
        const collector = fleet.collectors[0].daemon.cpuSeconds();
        return { left, ms: performance.now(), collector, brokers: cpuOf(brokers) };
      }
    };
    // The first ones wait for the collector to make its consumers.
    const [from, to] = [await untilLeft(0.9 * batches), await untilLeft(0)];
    const each = (key) => (to[key] - from[key]) / from.left;
    return {
      brokers: publishing / batches + each('brokers'),
      collector: each('collector'),
      perSecond: 1000 / each('ms'),
    };
  });

/** A kept trace has parts on three hosts, and no host sends more than one of each message a second. */
function needsOf(hosts, tracesPerSecond, { host, broker, batch }) {
  const sending = (perSecond) => hosts * (1 - Math.exp(-perSecond / hosts));
  const [messages, batches] = [sending(tracesPerSecond), sending(3 * tracesPerSecond)];
  const deliveries = messages * hosts;
  return {
    messages,
    deliveries,
    batches,
    brokerCores:
      hosts * broker.consumer +
      messages * broker.published +
      deliveries * broker.delivery +
      hosts * tracesPerSecond * broker.deliveredId +
      batches * batch.brokers,
    brokerBytes: hosts * broker.consumerBytes,
    idBytes: hosts * tracesPerSecond * ID_BYTES,
    hostCores: host.step + messages * host.message + tracesPerSecond * host.id,
    collectorCores: batches * batch.collector,
    partitionShare: batches / PARTITIONS / batch.perSecond,
  };
}

function printNeeds(costs) {
  const cases = [1000, 10_000].flatMap((hosts) => [100, 1000, 20_000].map((rate) => [hosts, rate]));
  const needs = cases.map(([hosts, rate]) => needsOf(hosts, rate, costs));
  const row = (label, show) => ({
    'hosts, kept traces a second': label,
    ...Object.fromEntries(cases.map((key, i) => [key.join(', '), show(needs[i])])),
  });
  printTable([
    row('announcement messages a second', (need) => need.messages.toFixed(0)),
    row('million deliveries a second', (need) => (need.deliveries / 1e6).toFixed(2)),
    row('cores of all brokers', (need) => need.brokerCores.toFixed(1)),
    row("consumers' memory in all brokers, MB", (need) => (need.brokerBytes / MB).toFixed(0)),
    row('ids out of the brokers, MB/s', (need) => (need.idBytes / MB).toFixed(0)),
    row('a host, % of a core', (need) => (100 * need.hostCores).toFixed(1)),
    row("collectors' cores for batches", (need) => need.collectorCores.toFixed(2)),
    row("% of the partitions' rate", (need) => (100 * need.partitionShare).toFixed(0)),
  ]);

  const limits = {
    'three brokers of 8 cores': (need) => need.brokerCores <= 24,
    'three brokers of 32 cores': (need) => need.brokerCores <= 96,
    'three links of 10 Gbit/s': (need) => need.idBytes <= (3 * 10e9) / 8,
    '16 partitions': (need) => need.partitionShare <= 1,
  };
  const mostHosts = (fits, rate) => {
    for (let hosts = 100; hosts < 1e6; hosts += 100) {
      if (!fits(needsOf(hosts + 100, rate, costs))) return hosts;
    }
    return 'no limit';
  };
  printTable(
    Object.entries(limits).map(([limit, fits]) => ({
      'most hosts, by kept traces a second': limit,
      ...Object.fromEntries(
        [100, 1000, 20_000].map((rate) => [`${rate}/s`, mostHosts(fits, rate)]),
      ),
    })),
  );
}

export async function measureCosts({ quick }) {
  const seconds = quick ? 5 : 15;
  const [host, broker] = [await hostCosts(seconds), await brokerCosts(seconds)];
  const batch = await batchCosts();
  const us = (cpuSeconds) => `${(cpuSeconds * 1e6).toPrecision(3) * 1} µs`;
  const rows = {
    'a host: a second with no spans': us(host.idle),
    'a host: a second with 1,000 spans, none kept': us(host.quiet),
    'a host: more for a step that keeps five traces': us(host.step),
    'a host: an announcement message': us(host.message),
    'a host: an announced id': us(host.id),
    'all brokers: storing an announcement message': us(broker.published),
    'all brokers: delivering it to one host': us(broker.delivery),
    'all brokers: more for each id in it': us(broker.deliveredId),
    'all brokers: a second of an idle consumer': us(broker.consumer),
    'all brokers: a consumer and its connection': `${(broker.consumerBytes / 1024).toFixed(0)} KiB`,
    'all brokers: a small batch, in and out': us(batch.brokers),
    'a collector: a small batch': us(batch.collector),
    'a partition: small batches a second': batch.perSecond.toFixed(0),
  };
  printTable(Object.entries(rows).map(([what, measured]) => ({ what, measured })));
  printNeeds({ host, broker, batch });
}
