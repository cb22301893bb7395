// What each part of a fleet costs, and a collector beside a daemon that reads the same recordings
// from a socket. --quick leaves out the runs with several hosts, and the cluster.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import net from 'node:net';
import os from 'node:os';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { configFile } from '../system/support/configured.mjs';
import * as nats from '../system/support/nats.mjs';
import { eventLines } from '../system/support/sequences.mjs';
import { start } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { recording } from './recordings.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const PRODUCERS = { chrome: 'Chromium', node: 'Node', clang: 'clang' };
const ROUNDS = 3;
const SEVERAL_HOSTS = 8;
const SMALL_BATCHES = 400;
const IDLE_SECONDS = 20;
const IDLE_HOSTS = 1000;

const SPEED_TARGET = { atLeast: 1, unit: 'x' };
const SHRINK_TARGET = { atLeast: 8, unit: 'x' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

const sum = (values) => values.reduce((total, value) => total + value, 0);
const cpuOf = (children) => sum(children.map((child) => child.cpuSeconds()));
const peakOf = (children) => Math.max(...children.map((child) => child.peakMiB()));

/** Runs `work(t, servers, url)` with one broker or three, and then ends all that it started. */
async function withBrokers(count, work) {
  const cleanups = [];
  const t = { after: (cleanup) => cleanups.push(cleanup) };
  try {
    const started = await (count === 1 ? nats.startServer(t) : nats.startCluster(t));
    return await work(t, started.servers ?? [started], started.url);
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/** A daemon's whole life, around `work(daemon)`. Adds to its cost the events that it wrote. */
function runDaemon(flagsFor, work) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const daemon = start(TRACED, ['run', ...flagsFor(dir)]);
    try {
      await work(daemon);
    } finally {
      daemon.stop();
      await daemon.finished;
    }
    const [, written] = await daemon.logged(/received: (\S+) written, \S+ filtered, 0 rejected/);
    return { ...(await daemon.finished), written: Number(written.replaceAll(',', '')) };
  });
}

/** From a process of its own, so that the daemon tells it from other senders of the same file. */
async function sendApart(input, socket) {
  const script = `fs.createReadStream(process.argv[1], { highWaterMark: ${MIB} })
    .pipe(net.connect(process.argv[2])).pipe(process.stdout)`;
  const receipt = await text(spawn(process.execPath, ['-e', script, input.file, socket]).stdout);
  assert.deepEqual(JSON.parse(receipt), { received: input.events, rejected: 0 });
}

/** `senders` each send the input to a daemon that has `flagsFor(dir)` for its output. */
const fromSocket = (input, senders, flagsFor) =>
  withScratchDir(os.tmpdir(), (sockets) => {
    const socket = `${sockets}/events.sock`;
    return runDaemon(
      (dir) => ['--listen', `unix:${socket}`, ...flagsFor(dir)],
      async (daemon) => {
        await daemon.logged(/listening on/);
        await Promise.all(Array.from({ length: senders }, () => sendApart(input, socket)));
      },
    );
  });

/** The hosts forward the input one after another, and then a collector takes it all. */
function throughBrokers(input, hostCount, brokerCount) {
  return withBrokers(brokerCount, async (t, servers, url) => {
    const brokers = servers.map((server) => server.child);
    const startSeconds = cpuOf(brokers);
    const hosts = [];
    while (hosts.length < hostCount) {
      const flagsFor = (dir) => ['--forward', url, '-c', configFile({ state: dir })];
      hosts.push(await fromSocket(input, 1, flagsFor));
    }
    const { state } = await servers[0].api(`STREAM.INFO.${nats.STREAM}`);
    const { in_bytes: wireBytes } = await servers[0].monitor('varz');
    const startMs = performance.now();
    const collector = await runDaemon(
      (dir) => ['--listen', url, '--out', dir],
      () => nats.untilDrained(servers[0]),
    );
    return {
      collector: { ...collector, wallSeconds: (performance.now() - startMs) / 1000 },
      host: {
        cpuSeconds: sum(hosts.map((host) => host.cpuSeconds)),
        peakRssBytes: Math.max(...hosts.map((host) => host.peakRssBytes)),
      },
      broker: {
        cpuSeconds: (cpuOf(brokers) - startSeconds) / brokerCount,
        peakRssBytes: peakOf(brokers) * MIB,
      },
      batches: state.messages,
      wireBytes,
    };
  });
}

/** As compare() in measure.mjs: the least time and the most memory. */
const bestOf = (costs) => ({
  cpuSeconds: Math.min(...costs.map((cost) => cost.cpuSeconds)),
  rssMiB: Math.max(...costs.map((cost) => cost.peakRssBytes)) / MIB,
});

async function measureRecording(name, hostCount) {
  const input = await recording(name);
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const socket = await fromSocket(input, hostCount, (dir) => ['--out', dir]);
    const fleet = await throughBrokers(input, hostCount, 1);
    // Names of threads and processes travel as properties, which a collector does not count.
    assert.ok(Math.abs(fleet.collector.written / socket.written - 1) < 0.001, 'all arrived');
    rounds.push({ socket, ...fleet });
  }
  const parts = ['socket', 'collector', 'host', 'broker'];
  return {
    ...rounds[0],
    ...Object.fromEntries(parts.map((part) => [part, bestOf(rounds.map((run) => run[part]))])),
    label: `${PRODUCERS[name]}, ${hostCount} ${hostCount === 1 ? 'host' : 'hosts'}`,
    events: hostCount * input.events,
    bytes: hostCount * input.bytes,
    wallSeconds: Math.min(...rounds.map((run) => run.collector.wallSeconds)),
  };
}

const perEvent = ({ cpuSeconds, rssMiB }, events) =>
  `${((cpuSeconds / events) * 1e9).toFixed(0)} (${rssMiB.toFixed(0)})`;

const costRow = (run) => ({
  'CPU ns an event (peak MiB)': run.label,
  'from a socket': perEvent(run.socket, run.events),
  collector: perEvent(run.collector, run.events),
  host: perEvent(run.host, run.events),
  broker: perEvent(run.broker, run.events),
});

const sizeRow = (run) => ({
  '': run.label,
  events: run.events,
  'NDJSON, MB': (run.bytes / MB).toFixed(0),
  'wire, bytes an event': (run.wireBytes / run.events).toFixed(1),
  'events a batch': (run.events / run.batches).toFixed(0),
  'collected, million a second': (run.events / run.wallSeconds / 1e6).toFixed(1),
});

const targetRows = ({ label, socket, collector, host, bytes, wireBytes }) => [
  checkTarget(
    `${label}: collector's speed to socket's`,
    socket.cpuSeconds / collector.cpuSeconds,
    SPEED_TARGET,
  ),
  checkTarget(`${label}: NDJSON's bytes to the wire's`, bytes / wireBytes, SHRINK_TARGET),
  checkTarget(`${label}: peak RSS`, Math.max(collector.rssMiB, host.rssMiB), RSS_TARGET),
];

async function measureCluster() {
  const rows = [];
  for (const [name, producer] of Object.entries(PRODUCERS)) {
    const input = await recording(name);
    const events = SEVERAL_HOSTS * input.events;
    const { broker, collector } = await throughBrokers(input, SEVERAL_HOSTS, 3);
    rows.push({
      'CPU ns an event (peak MiB)': `${producer}, ${SEVERAL_HOSTS} hosts`,
      collector: perEvent(bestOf([collector]), events),
      'each broker': perEvent(bestOf([broker]), events),
    });
  }
  return rows;
}

/** Resolves to the CPU seconds that each of `parts`, { name: children }, spends, for each child. */
async function spentDuring(parts, work) {
  const groups = Object.entries(parts);
  const before = groups.map(([, children]) => cpuOf(children));
  await work();
  return groups.map(([, children], i) => (cpuOf(children) - before[i]) / children.length);
}

/** Connections that do what an idle host's does: they subscribe to their replies. */
async function memoryPerConnection(server) {
  const { mem: before } = await server.monitor('varz');
  const sockets = [];
  while (sockets.length < IDLE_HOSTS) {
    const socket = net.connect(server.port, '127.0.0.1');
    await once(socket, 'data');
    socket.write(`CONNECT {"verbose":false}\r\nSUB _INBOX.${sockets.length}.* 1\r\nPING\r\n`);
    await once(socket, 'data');
    sockets.push(socket);
  }
  const { mem: after } = await server.monitor('varz');
  for (const socket of sockets) socket.destroy();
  return (after - before) / IDLE_HOSTS;
}

/** Batches of one event, each a segment of its own, cost only what any batch does. */
const measureFixedCosts = (brokerCount) =>
  withBrokers(brokerCount, async (t, servers, url) => {
    const host = await nats.startHost(t, url);
    const collector = await nats.startCollector(t, url);
    const sendBatches = async (count) => {
      for (let i = 0; i < count; i++, await sleep(20)) {
        await host.send(eventLines('small', i, i + 1));
        host.process.kill('SIGUSR1');
      }
      await nats.forwardAll(host);
      await nats.untilDrained(servers[0]);
      return (await host.report()).forward.batches_sent;
    };
    const parts = {
      host: [host],
      collector: [collector],
      [`broker, one of ${brokerCount}`]: servers.map((server) => server.child),
    };
    let batches = -(await sendBatches(1));
    const idle = await spentDuring(parts, () => sleep(IDLE_SECONDS * 1000));
    const idleMiB = Object.values(parts).map(peakOf);
    const busy = await spentDuring(parts, async () => {
      batches += await sendBatches(SMALL_BATCHES);
    });
    printTable(
      Object.keys(parts).map((name, i) => ({
        '': name,
        'CPU ms a batch': ((busy[i] / batches) * 1000).toFixed(2),
        'idle, % of a core': ((idle[i] / IDLE_SECONDS) * 100).toFixed(3),
        'idle, MiB': idleMiB[i].toFixed(0),
      })),
    );
    const kiB = (await memoryPerConnection(servers[0])) / 1024;
    console.log(`\n- ${IDLE_HOSTS} idle connections cost the broker ${kiB.toFixed(0)} KiB each`);
  });

export default async function fleet({ quick }) {
  console.log(`\n## Recordings through one broker, best of ${ROUNDS}`);
  const runs = [];
  for (const hostCount of quick ? [1] : [1, SEVERAL_HOSTS]) {
    for (const name of Object.keys(PRODUCERS)) runs.push(await measureRecording(name, hostCount));
  }
  printTable(runs.map(costRow));
  printTable(runs.map(sizeRow));
  printTable(runs.flatMap(targetRows));
  if (!quick) {
    console.log('\n## Through three replicated brokers, once');
    printTable(await measureCluster());
  }
  console.log('\n## Whatever the size of a batch');
  for (const brokerCount of quick ? [1] : [1, 3]) await measureFixedCosts(brokerCount);
}
