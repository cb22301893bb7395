// What the Node preload costs an Express service, beside stock OpenTelemetry in the same run.
// $BENCH_NODES lists the Node programs to try, with colons between them.
import assert from 'node:assert/strict';
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from '../system/support/client.mjs';
import { newUnixAddress, startDaemon } from '../system/support/daemon.mjs';
import { ANY_OTLP_PORT, endpointOf } from '../system/support/otlp.mjs';
import { OPENTELEMETRY, openTelemetryEnv, REGISTER } from '../system/support/preloaded.mjs';
import { ROOT } from './paths.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const SERVICE = path.join(ROOT, 'tests/bench/preload-service.cjs');
const CONNECTIONS = 16;
const BURST = 4000;
/** V8 shrinks the heap with full collections some 8 s after the start, traced or not. */
const SETTLE_MS = 12_000;

const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

function modesFor({ addresses }) {
  const TRACED_SOCKET = addresses.find((address) => address.startsWith('unix:'));
  const otlp = endpointOf(addresses.find((address) => address.startsWith('otlp:')));
  return {
    'no tracing': { env: {} },
    preload: { preload: REGISTER, env: { TRACED_SOCKET } },
    'preload, no daemon': { preload: REGISTER, env: { TRACED_SOCKET: newUnixAddress() } },
    OpenTelemetry: { preload: OPENTELEMETRY, env: openTelemetryEnv(otlp) },
  };
}

async function startService(t, node, { preload, env }, backPort) {
  const execArgv = ['--expose-gc', ...(preload ? ['--require', preload] : [])];
  const stdio = ['ignore', 'ignore', 'inherit', 'ipc'];
  const options = { execPath: node, execArgv, env: { ...process.env, ...env }, stdio };
  const child = fork(SERVICE, [backPort], options);
  t.after(() => child.kill('SIGKILL'));
  const [port] = await once(child, 'message');

  async function ask(command = 'usage') {
    child.send(command);
    return (await once(child, 'message'))[0];
  }

  /** Resolves to the service's CPU time for each request, in microseconds. */
  async function load(count) {
    const agent = new http.Agent({ keepAlive: true });
    const before = await ask();
    let left = count;
    async function user() {
      while (left-- > 0) assert.equal(await request(port, `/item/${left + 1}`, { agent }), '{}');
    }
    await Promise.all(Array.from({ length: CONNECTIONS }, user));
    const after = await ask();
    agent.destroy();
    assert.ok(!after.dropped, 'the client dropped events');
    return (after.us - before.us) / count;
  }
  return { ask, load, stop: () => child.kill('SIGKILL') };
}

async function idlePercent(service, seconds) {
  const before = await service.ask();
  await sleep(seconds * 1000);
  return ((await service.ask()).us - before.us) / seconds / 1e4;
}

/** The modes take turns, and each round is set against its own run with no tracing. */
async function compare(start, modes, rounds) {
  const services = {};
  const us = {};
  for (const [name, mode] of Object.entries(modes)) {
    services[name] = await start(mode);
    us[name] = [];
    await services[name].load(3 * BURST);
  }
  for (let round = 0; round < rounds; round++) {
    for (const name of Object.keys(modes)) us[name].push(await services[name].load(BURST));
  }
  assert.ok((await services.preload.ask()).connected);
  for (const service of Object.values(services)) service.stop();

  const added = (name) => median(us[name].map((value, i) => value - us['no tracing'][i]));
  printTable(
    Object.keys(modes).map((name) => ({
      service: name,
      'CPU µs a request': median(us[name]).toFixed(1),
      added: added(name).toFixed(1),
    })),
  );
  const share = (100 * added('preload')) / added('OpenTelemetry');
  return checkTarget("added CPU, of OpenTelemetry's", share, { atMost: 33.3, unit: '%' });
}

async function idleRows(start, modes, seconds) {
  const targets = { preload: 1.5, 'preload, no daemon': 0.1 };
  return Promise.all(
    Object.entries(targets).map(async ([name, atMost]) => {
      const service = await start(modes[name]);
      await service.load(100);
      await sleep(SETTLE_MS);
      const percent = await idlePercent(service, seconds);
      service.stop();
      return checkTarget(`idle CPU: ${name}`, percent, { atMost, unit: '%' });
    }),
  );
}

async function memoryRow(service, requests) {
  const steps = 5;
  const rows = [];
  for (let step = 1; step <= steps; step++) {
    await service.load(requests / steps);
    await sleep(2100); // The log of who ran when holds the last second's spans.
    const { heapUsed, rss } = await service.ask('collect');
    const [heap, resident] = [heapUsed, rss].map((bytes) => (bytes / MIB).toFixed(1));
    rows.push({ requests: (step * requests) / steps, 'heap MiB': heap, 'RSS MiB': resident });
  }
  printTable(rows);
  const growth = rows.at(-1)['heap MiB'] - rows[0]['heap MiB'];
  return checkTarget('growth of the heap', growth, { atMost: 1, unit: ' MiB' });
}

export default async function nodePreload({ quick }) {
  const cleanups = [];
  const t = { after: (cleanup) => cleanups.push(cleanup) };
  try {
    const listen = [newUnixAddress(), ANY_OTLP_PORT];
    const daemon = await startDaemon(t, { listen, args: ['--filter', 'dur > 1s'] });
    daemon.liftTimeLimit();
    const modes = modesFor(daemon);
    const back = http.createServer((_, response) => response.end('{}')).listen(0, '127.0.0.1');
    back.keepAliveTimeout = 0;
    t.after(() => {
      back.close();
      back.closeAllConnections();
    });
    await once(back, 'listening');
    const starter = (node) => (mode) => startService(t, node, mode, back.address().port);

    const nodes = process.env.BENCH_NODES?.split(':') ?? [process.execPath];
    for (const node of nodes) {
      console.log(`\n## Node ${execFileSync(node, ['--version']).toString().trim()}`);
      const share = await compare(starter(node), modes, quick ? 5 : 11);
      printTable([share, ...(await idleRows(starter(node), modes, quick ? 3 : 10))]);
    }
    console.log('\n## Memory');
    const service = await starter(nodes[0])(modes.preload);
    printTable([await memoryRow(service, quick ? 10_000 : 1_000_000)]);
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}
