// How long after its deciding span is acknowledged a back end has the whole trace, beside 20,000
// other spans a second and with default settings. It takes 150 s, or 20 with --quick.
import assert from 'node:assert/strict';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startBackend } from '../system/support/backend.mjs';
import { completed, startObserved } from '../system/support/observed.mjs';
import { ANY_OTLP_PORT, endpointOf, post, request, span } from '../system/support/otlp.mjs';
import { NO_TEST } from '../system/support/sequences.mjs';
import { checkNone, compareSpans, keyOf, SLOW_OR_FAILED, wantedSpans } from './kept-spans.mjs';
import { otlpRecording } from './otlp-recording.mjs';
import { loadBodies, replayOverHttp, spanCount } from './otlp-replay.mjs';
import { BENCH_DIR, withScratchDir } from './paths.mjs';
import { percentile } from './percentile.mjs';
import { checkTarget, printTable } from './report.mjs';

const PER_SECOND = 20_000;
const PROBE_EVERY_MS = 100;
/** Some children then lie in an earlier segment than their root. */
const CHILD_AHEAD_MS = 5000;
const PATIENCE_MS = 90_000;

/** Sends a child, and later its failed root. */
async function probe(address, trace) {
  const start = Date.now() * 1000 - 1.7e15;
  const child = span('child', { trace, id: 2, parent: 1, start });
  const root = span('root', { trace, id: 1, start, status: { code: 2 } });
  const send = async (one) => assert.equal((await post(address, request([one]))).status, 200);
  await send(child);
  await sleep(CHILD_AHEAD_MS);
  await send(root);
  return { keys: [child, root].map(keyOf), decidedAt: Date.now() };
}

async function keepProbing(address, seconds) {
  const probes = [];
  for (const end = Date.now() + seconds * 1000 - CHILD_AHEAD_MS; Date.now() < end;) {
    probes.push(probe(address, probes.length + 1));
    await sleep(PROBE_EVERY_MS);
  }
  return Promise.all(probes);
}

async function measureIn(dir, backend, seconds) {
  const files = await otlpRecording('protobuf');
  const bodies = loadBodies(files);
  const rounds = Math.ceil((PER_SECOND * seconds) / spanCount(bodies));
  const ofLoad = await wantedSpans(files, rounds);
  const outputs = [{ dir: path.join(dir, 'out') }, { forward: backend.url }];
  const config = { listen: [ANY_OTLP_PORT], rules: [{ keep_trace: SLOW_OR_FAILED }], outputs };
  const daemon = await startObserved(NO_TEST, completed(config));
  daemon.liftTimeLimit();
  try {
    const [probes] = await Promise.all([
      keepProbing(daemon.address, seconds),
      replayOverHttp(endpointOf(daemon.address), bodies, rounds * spanCount(bodies), PER_SECOND),
    ]);
    const wanted = [...ofLoad, ...probes.flatMap(({ keys }) => keys)];
    const end = Date.now() + PATIENCE_MS;
    while (backend.spans.length < wanted.length && Date.now() < end) await sleep(100);
    const [peak, cpu] = [daemon.peakMiB(), daemon.cpuSeconds()];
    await daemon.stop();
    return { probes, wanted, peak, cpu };
  } finally {
    await daemon.kill();
  }
}

export default async function keepTraceLatency({ quick }) {
  const backend = await startBackend(NO_TEST);
  const { probes, wanted, peak, cpu } = await withScratchDir(BENCH_DIR, (dir) =>
    measureIn(dir, backend, quick ? 20 : 150),
  ).finally(() => {
    backend.server.close();
    backend.server.closeAllConnections();
  });

  const arrivals = new Map([...backend.spans].reverse().map((one) => [keyOf(one), one.at]));
  const delays = probes.map(
    ({ keys, decidedAt }) =>
      (Math.max(...keys.map((key) => arrivals.get(key) ?? Infinity)) - decidedAt) / 1000,
  );
  const [median, worst] = [50, 100].map((percent) => percentile(delays, percent));
  console.log(
    `- ${probes.length} traces: median ${median} s, worst ${worst} s; ${cpu.toFixed(0)} s of CPU`,
  );
  printTable([
    checkTarget('99th percentile', percentile(delays, 99), { atMost: 2, unit: ' s' }),
    checkTarget('peak RSS', peak, { atMost: 64, unit: ' MiB' }),
    ...checkNone('back end', compareSpans(backend.spans.map(keyOf), wanted)),
  ]);
}
