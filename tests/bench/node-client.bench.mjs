// What the Node client costs its service, with a real daemon reading, and what an idle daemon takes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from '../system/support/client.mjs';
import { startDaemon } from '../system/support/daemon.mjs';
import { Child, run } from '../system/support/process.mjs';
import { ROOT } from './paths.mjs';
import { checkTarget, printTable } from './report.mjs';

const PROGRAM = path.join(ROOT, 'tests/system/support/client-bench.cjs');
const CALLS = 300_000;
const REQUESTS = 10_000;
const CONNECTIONS = 16;

const SYNC_TARGET = { atMost: 1, unit: ' µs' };
const ASYNC_TARGET = { atMost: 2, unit: ' µs' };
const SPANS = [
  ['span', 'bare', SYNC_TARGET],
  ['child', 'bare', SYNC_TARGET],
  ['async span', 'bare async', ASYNC_TARGET],
  ['async child', 'bare async', ASYNC_TARGET],
];
const SERVICES = {
  bare: 'without the client',
  traced: 'traceHttp, traceRuntime and 3 spans',
  profiled: 'the same, and profile.start()',
};

async function withDaemon(work) {
  const cleanups = [];
  try {
    return await work(await startDaemon({ after: (cleanup) => cleanups.push(cleanup) }));
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/** Resolves to { kind: microseconds }, the least of `rounds` runs that take turns. */
async function leastOf(rounds, kinds, measure) {
  const least = {};
  for (let round = 0; round < rounds; round++) {
    for (const kind of kinds) {
      const { us, connected, dropped } = await withDaemon(({ address }) => measure(address, kind));
      assert.deepEqual([connected, dropped], [!kind.startsWith('bare'), 0], `${kind} lost events`);
      least[kind] = Math.min(least[kind] ?? Infinity, us);
    }
  }
  return least;
}

async function measureCalls(address, kind) {
  const args = [PROGRAM, 'calls', address, kind, String(CALLS)];
  const { status, stdout, stderr } = await run(process.execPath, args);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

async function measureService(address, mode) {
  const service = new Child(process.execPath, [PROGRAM, 'serve', address, mode]);
  const agent = new http.Agent({ keepAlive: true });
  try {
    const [output] = await Promise.race([
      once(service.process.stdout, 'data'),
      service.ended.then(({ stderr }) => assert.fail(stderr)),
    ]);
    const port = parseInt(output, 10);
    async function load() {
      let left = REQUESTS;
      const user = async () => {
        while (left-- > 0) await request(port, '/orders', { agent });
      };
      await Promise.all(Array.from({ length: CONNECTIONS }, user));
      return JSON.parse(await request(port, '/cpu'));
    }
    const warm = await load();
    const after = await load();
    return { ...after, us: (after.us - warm.us) / REQUESTS };
  } finally {
    agent.destroy();
    await service.kill();
  }
}

async function idleRows(daemon, seconds) {
  await sleep(5000); // Its start, up to the sync of the new spool, is not idleness.
  const before = daemon.cpuSeconds();
  await sleep(seconds * 1000);
  const percent = (100 * (daemon.cpuSeconds() - before)) / seconds;
  return [
    checkTarget('peak RSS', daemon.peakMiB(), { atMost: 10, unit: ' MiB' }),
    checkTarget(`CPU over ${seconds} s`, percent, { atMost: 0.01, unit: '%' }),
  ];
}

export default async function nodeClient({ quick }) {
  const rounds = quick ? 1 : 3;

  console.log(`\n## A span with one arg over the bare call, Node ${process.version}\n`);
  console.log(`CPU time of the whole process, encoding and writing included; best of ${rounds}.`);
  const kinds = new Set(SPANS.flatMap(([kind, bare]) => [bare, kind]));
  const calls = await leastOf(rounds, kinds, measureCalls);
  printTable(
    SPANS.map(([kind, bare, target]) => checkTarget(kind, calls[kind] - calls[bare], target)),
  );

  console.log(`\n## An HTTP service that does little else, best of ${rounds}`);
  const services = await leastOf(rounds, Object.keys(SERVICES), measureService);
  printTable(
    Object.entries(services).map(([mode, us]) => ({
      service: SERVICES[mode],
      'CPU µs a request': us.toFixed(1),
      overhead: `${(100 * (us / services.bare - 1)).toFixed(0)}%`,
    })),
  );

  console.log('\n## The idle daemon');
  printTable(await withDaemon((daemon) => idleRows(daemon, quick ? 2 : 10)));
}
