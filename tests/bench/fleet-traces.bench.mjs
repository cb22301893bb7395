// keep_trace across a fleet, with three brokers and traces that each cross three hosts. It takes
// 30 minutes, or 10 with --quick. RUN=bytes chooses one section, RATES=100,1000 the spans a second
// of a host in that one, and SEED=n other traces and kills.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { crossingTrace, mark, otlpEncoder } from '../system/support/crossing-traces.mjs';
import { keepTracesThroughKills } from '../system/support/fleet-traces.mjs';
import { STREAM } from '../system/support/nats.mjs';
import { freePort } from '../system/support/ports.mjs';
import { ANY_OTLP_PORT, endpointOf } from '../system/support/otlp.mjs';
import { PATIENCE_MS } from '../system/support/process.mjs';
import { Random, seeds } from '../system/support/random.mjs';
import { auditShown, KEPT_STREAM, range, sum } from '../system/support/trace-fleet.mjs';
import { startProxy } from './counting-proxy.mjs';
import { announcement, measureCosts, paced } from './fleet-traces-costs.mjs';
import {
  inRequests,
  KEEP_FAILED,
  sendTraces,
  SPANS_IN_PART,
  withFleet,
} from './fleet-traces-load.mjs';
import { checkNone } from './kept-spans.mjs';
import { LightClient } from './light-client.mjs';
import { bodyOf, idInRound, replayOverHttp, spanCount } from './otlp-replay.mjs';
import { percentile } from './percentile.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';
import { SpoolWatcher } from './spool-watcher.mjs';

const HOSTS = 8;
const COLLECTORS = 2;
const SPANS_IN_TRACE = 3 * SPANS_IN_PART;
const WANTED_ONE_IN = 100;
/** Longer than the last announcement takes to be made and acted on. */
const SETTLE_MS = 5000;
const STORM_TRACES_PER_SECOND = 20_000;
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

const [seed] = seeds(1);

function checkFaults(where, faults) {
  for (const [kind, list] of Object.entries(faults)) {
    for (const description of list.slice(0, 5)) console.log(`- ${kind}: ${description}`);
  }
  const counts = Object.entries(faults).map(([kind, list]) => [kind, list.length]);
  return checkNone(where, Object.fromEntries(counts));
}

async function kills({ quick }) {
  const inTurn = [['host', 'collector', STREAM, 'host', KEPT_STREAM]];
  const atOnce = [['host', 'host', 'host'], ['collector'], [KEPT_STREAM, STREAM]];
  const rounds = range(quick ? 2 : 10).map((round) => (round % 2 ? atOnce : inTurn));
  const { faults, counts, hiddenRepeats, peakMiB } = await withFleet(({ t }) =>
    keepTracesThroughKills(t, { seed, rounds, tracesPerSecond: 200 }),
  );
  console.log(
    `- ${rounds.flat(2).length} kills with seed ${seed}: ${counts.wanted} of ${counts.traces} traces are wanted,`,
    `with ${counts.due} spans and samples; ${counts.withoutReceipt} more had no receipt`,
  );
  printTable([
    ...checkFaults('files', faults),
    ...checkNone('collectors', { 'repeats dropped': hiddenRepeats }),
    checkTarget('hosts: peak RSS', peakMiB, RSS_TARGET),
  ]);
}

/**
 * Sends each host `spansPerSecond`, in traces of which 1% have one failed span, and waits for the
 * collectors. `delay(parts)` may give more keys for the deciding part's delivery. Resolves to the
 * spans of those traces, for auditShown().
 */
async function sendOnePercent(fleet, spansPerSecond, seconds, delay = () => ({})) {
  const [random, wanted] = [new Random(seed), new Map()];
  const triples = range(1009).map(() => random.shuffled(fleet.hosts));
  const tracesPerSecond = (spansPerSecond * HOSTS) / SPANS_IN_TRACE;
  const rate = await sendTraces({ seed, tracesPerSecond, seconds }, (parts, n) => {
    const deliveries = parts.map((part, i) => ({ host: triples[n % triples.length][i], part }));
    if (n % WANTED_ONE_IN) return deliveries;
    const deciding = Object.assign(random.pick(deliveries), delay(parts));
    mark(random.pick(deciding.part.spans), 'failed');
    for (const { id, trace } of parts.flatMap(({ spans }) => spans)) {
      wanted.set(id, `${id} of ${trace}`);
    }
    return deliveries;
  });
  const least = { atLeast: 0.95 * spansPerSecond, unit: '' };
  const pace = checkTarget('spans a second a host', (rate * SPANS_IN_TRACE) / HOSTS, least);
  if (pace.result !== 'met') printTable([pace]);
  await sleep(SETTLE_MS);
  await fleet.drain();
  return wanted;
}

/** The TCP payload between daemons and brokers, from when all are connected until all is collected. */
const countBytes = (config, spansPerSecond, seconds) =>
  withFleet(async (fleet) => {
    const newCounts = () => ({ bytesIn: 0, bytesOut: 0, open: 0 });
    const [hosts, collectors] = [newCounts(), newCounts()];
    const proxied = async (counts) => {
      const ports = fleet.brokers.map(({ port }) => startProxy(fleet.t, port, counts));
      return (await Promise.all(ports)).map((port) => `nats://127.0.0.1:${port}`).join();
    };
    // Brokers tell clients each other's addresses, so they are given one that refuses.
    await fleet.startBrokers(`client_advertise: "127.0.0.1:${await freePort()}"`);
    await fleet.startCollectors(COLLECTORS, {}, await proxied(collectors));
    await fleet.startHosts(Array(HOSTS).fill(config), await proxied(hosts));
    await fleet.untilCollected();
    await sleep(SETTLE_MS);
    for (const counts of [hosts, collectors]) counts.bytesIn = counts.bytesOut = 0;

    const wanted = await sendOnePercent(fleet, spansPerSecond, seconds);
    const counted = structuredClone({ hosts, collectors });
    const connections = await Promise.all(fleet.brokers.map((broker) => broker.monitor('connz')));
    const names = connections.flatMap((page) => page.connections).filter(({ lang }) => lang);
    assert.equal(names.length, hosts.open + collectors.open, 'every daemon goes through a proxy');
    const reports = await Promise.all(fleet.collectors.map(({ daemon }) => daemon.report()));
    const spans = sum(reports.map(({ events }) => events.received));
    const batchBytes = sum((await fleet.reports()).map(({ forward }) => forward.bytes_sent));
    await fleet.stop();
    const faults = config.forward && auditShown(await fleet.shown(), wanted);
    return { ...counted, spans, batchBytes, faults };
  });

async function bytes({ quick }) {
  const [seconds, rows, targets] = [quick ? 15 : 60, [], []];
  const totalIn = ({ hosts, collectors }) => hosts.bytesIn + collectors.bytesIn;
  const eachHost = (count) => (count / HOSTS / seconds).toFixed(0);
  const rates = process.env.RATES?.split(',').map(Number) ?? [100, 1000, 10_000];
  for (const rate of rates) {
    const all = await countBytes({}, rate, seconds);
    const kept = await countBytes(KEEP_FAILED, rate, seconds);
    console.log(`- ${rate} spans a second: ${totalIn(kept)} bytes of ${totalIn(all)}`);
    assert.ok(all.spans >= rate * HOSTS * seconds, 'with no rule, all spans are forwarded');
    const share = (100 * totalIn(kept)) / totalIn(all);
    rows.push({
      'spans a second a host': rate,
      'no rule, B a span': (totalIn(all) / all.spans).toFixed(1),
      'no rule, B/s a host': eachHost(totalIn(all)),
      'rule, B/s a host': eachHost(totalIn(kept)),
      batches: eachHost(kept.batchBytes),
      "hosts' other": eachHost(kept.hosts.bytesIn - kept.batchBytes),
      "collectors'": eachHost(kept.collectors.bytesIn),
      'out to a host': eachHost(kept.hosts.bytesOut),
    });
    targets.push(
      checkTarget(`${rate} spans/s: bytes into the brokers`, share, { atMost: 3, unit: '%' }),
      ...checkFaults(`${rate} spans/s`, kept.faults),
    );
  }
  printTable(rows);
  printTable(targets);
}

/** The deciding part is up to 70 s later than the others, so that some are a rotation away. */
const latency = ({ quick }) =>
  withFleet(async (fleet) => {
    const [random, delays] = [new Random(seed + 1), []];
    const [seconds, mostLaterMs] = quick ? [20, 5000] : [150, 70_000];
    await fleet.startBrokers();
    await fleet.startCollectors(COLLECTORS);
    await fleet.startHosts(Array(HOSTS).fill(KEEP_FAILED));
    await fleet.untilCollected();
    const spools = fleet.collectors.map(({ daemon }) => `${daemon.out}/.state`);
    const watcher = new SpoolWatcher(fleet.t, spools);
    async function time(parts) {
      const [index, sentMs] = [delays.push(Infinity) - 1, performance.now()];
      const times = parts.flatMap(({ spans }) => spans).map((one) => watcher.timeOf(one));
      delays[index] = (Math.max(...(await Promise.all(times))) - sentMs) / 1000;
    }
    const endMs = performance.now() + seconds * 1000;
    const wanted = await sendOnePercent(fleet, 1000, seconds, (parts) => ({
      laterMs: random.between(0, Math.max(0, Math.min(mostLaterMs, endMs - performance.now())) | 0),
      onSend: () => time(parts),
    }));
    await fleet.stop();
    const [median, worst] = [50, 100].map((percent) => percentile(delays, percent).toFixed(2));
    console.log(`- ${delays.length} traces: median ${median} s, worst ${worst} s`);
    printTable([
      checkTarget('99th percentile', percentile(delays, 99), { atMost: 5, unit: ' s' }),
      ...checkFaults('files', auditShown(await fleet.shown(), wanted)),
    ]);
  });

/** A second of each host's requests, and how many of their spans are in failed traces. */
function stormLoads() {
  const failed = range(STORM_TRACES_PER_SECOND).map((n) => crossingTrace(seed, n));
  for (const [first] of failed) mark(first.spans[0], 'failed');
  const mostlyWell = range(5000).map((n) => (n % 100 ? crossingTrace(seed + 1, n) : failed[n]));
  const loadOf = (role, traces, i) => ({
    role,
    bodies: inRequests(traces.map((parts) => parts[i])).map((parts) =>
      bodyOf(otlpEncoder(`host-${i}`)(parts)),
    ),
    kept: SPANS_IN_PART * traces.filter(([first]) => first.spans[0].mark).length,
  });
  return [
    loadOf('announces', failed, 0),
    loadOf('has a part of each', failed, 1),
    loadOf('keeps 1% of its own', mostlyWell, 2),
  ];
}

/** Every trace of the first host fails. It lasts past the look-back, or with --quick a rotation. */
const storm = ({ quick }) =>
  withFleet(async (fleet) => {
    const [rounds, loads] = [quick ? 70 : 320, stormLoads()];
    const roles = loads.map(({ role }) => role);
    await fleet.startBrokers();
    // Files of so many spans would only take the CPU that the hosts need.
    await fleet.startCollectors(1, { rules: [{ drop: 'dur >= 0' }] });
    await fleet.startHosts(loads.map(() => ({ ...KEEP_FAILED, listen: [ANY_OTLP_PORT] })));
    await fleet.untilCollected();
    const startMs = performance.now();
    await Promise.all(
      loads.map(({ bodies }, i) => {
        const [url, spans] = [endpointOf(fleet.hosts[i].daemon.address), spanCount(bodies)];
        return replayOverHttp(url, bodies, rounds * spans, spans);
      }),
    );
    const seconds = (performance.now() - startMs) / 1000;
    const rate = (rounds * STORM_TRACES_PER_SECOND) / seconds;
    const cpu = fleet.hosts.map(({ daemon }) => daemon.cpuSeconds());
    const excessOf = async () => {
      const { sources } = await fleet.collectors[0].daemon.report();
      const from = ({ config }) => sources.find(({ name }) => name === config.host)?.received ?? 0;
      return fleet.hosts.map((host, i) => from(host) - rounds * loads[i].kept);
    };
    const endMs = performance.now();
    const isBehind = async () => Math.min(...(await excessOf())) < 0;
    while ((await isBehind()) && performance.now() < endMs + 2 * PATIENCE_MS) await sleep(500);
    const behindSeconds = (performance.now() - endMs) / 1000;
    await sleep(SETTLE_MS);

    const excess = await excessOf();
    const reports = await fleet.reports();
    const { state } = (await fleet.streamsAt(fleet.brokers[0]))[KEPT_STREAM];
    console.log(
      `- ${seconds.toFixed(0)} s; the announcements take ${(state.bytes / MIB).toFixed(0)} MiB`,
    );
    printTable(
      reports.map(({ events, announcements: { sent, received, left_out, late } }, i) => ({
        'the host that': roles[i],
        'spans a second': (events.received / seconds).toFixed(0),
        '% of a core': ((100 * cpu[i]) / seconds).toFixed(1),
        ...{ sent, received, left_out, late },
      })),
    );
    const checkHost = (host, i) => {
      return [
        checkTarget(`${roles[i]}: peak RSS`, host.daemon.peakMiB(), RSS_TARGET),
        ...checkNone(roles[i], { 'spans too few': Math.max(0, -excess[i]) }),
        ...checkNone(roles[i], { 'spans too many': Math.max(0, excess[i]) }),
      ];
    };
    printTable([
      checkTarget('traces a second', rate, { atLeast: 0.98 * STORM_TRACES_PER_SECOND, unit: '' }),
      checkTarget('until the last span is collected', behindSeconds, { atMost: 5, unit: ' s' }),
      ...fleet.hosts.flatMap(checkHost),
    ]);
  });

/**
 * A host with 10,000 spans a second gets the storm's announcements from a client that cannot fall
 * behind, in 50 messages a second. 1% of its own traces are among them.
 */
const receiver = ({ quick }) =>
  withFleet(async (fleet) => {
    const [rounds, messages] = [quick ? 70 : 320, 50];
    const parts = range(100 * messages).map((n) => crossingTrace(seed, n)[2]);
    const bodies = inRequests(parts).map((some) => bodyOf(otlpEncoder('host-0')(some)));
    await fleet.startBrokers();
    await fleet.startCollectors(1);
    await fleet.startHosts([{ ...KEEP_FAILED, listen: [ANY_OTLP_PORT] }]);
    const [{ daemon }] = fleet.hosts;
    const client = await LightClient.connect(fleet.t, (await fleet.leaderOf(KEPT_STREAM)).port);
    const announce = (i) => {
      const own = idInRound(parts[100 * (i % messages)].spans[0].trace, Math.floor(i / messages));
      client.publish(KEPT_STREAM, announcement(STORM_TRACES_PER_SECOND / messages, [own]));
    };
    const spans = spanCount(bodies);
    await Promise.all([
      paced(messages, rounds, announce),
      replayOverHttp(endpointOf(daemon.address), bodies, rounds * spans, spans),
    ]);
    console.log(`- ${rounds} s at ${((100 * daemon.cpuSeconds()) / rounds).toFixed(1)}% of a core`);
    await sleep(SETTLE_MS);
    const { received } = (await daemon.report()).announcements;
    const { events } = await fleet.collectors[0].daemon.report();
    const excess = events.received - rounds * messages * SPANS_IN_PART;
    printTable([
      checkTarget('peak RSS', daemon.peakMiB(), RSS_TARGET),
      ...checkNone('the host', {
        'announcements too few': rounds * STORM_TRACES_PER_SECOND - received,
        'spans too few': Math.max(0, -excess),
        'spans too many': Math.max(0, excess),
      }),
    ]);
  });

export default async function fleetTraces(options) {
  const sections = { kills, bytes, latency, storm, receiver, costs: measureCosts };
  for (const [name, section] of Object.entries(sections)) {
    if (!name.includes(process.env.RUN ?? '')) continue;
    console.log(`\n## ${name}`);
    await section(options);
  }
}
