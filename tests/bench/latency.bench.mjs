// How long a quiet sender waits for its receipt, alone and beside a sender at full speed.
// --quick takes a tenth of the samples.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { flushed, untilStatus } from '../system/support/observed.mjs';
import { send } from '../system/support/sender.mjs';
import { withDaemon } from './long-run.mjs';
import { percentile } from './percentile.mjs';
import { checkTarget, printTable } from './report.mjs';

const PAUSE_MS = 10;
const TARGET = { atMost: 50, unit: ' ms' };

/** Resolves to the time from connecting to the receipt, for each of `count` single events. */
async function sampleReceipts(address, count) {
  const times = [];
  while (times.length < count) {
    const start = performance.now();
    const receipt = await send(address, '{"name":"quiet"}\n');
    times.push(performance.now() - start);
    assert.deepEqual(receipt, { received: 1, rejected: 0 });
    await sleep(PAUSE_MS);
  }
  return times;
}

async function sampleBesideFlood(daemon, count) {
  const worker = new Worker(new URL('flood-worker.mjs', import.meta.url), {
    workerData: daemon.address,
  });
  const finished = once(worker, 'message');
  try {
    const before = await untilStatus(daemon, ({ spool }) => spool.segment > 1);
    const times = await sampleReceipts(daemon.address, count);
    worker.postMessage('stop');
    const [flooded] = await finished;
    const { events, spool } = await flushed(daemon);
    assert.equal(events.written, flooded + count);
    const rotations = spool.segment - 1 - before.spool.segment;
    assert.ok(rotations > 0, 'the samples span a rotation');
    console.log(`- ${count} receipts beside ${flooded} events and ${rotations} rotations`);
    return times;
  } finally {
    await worker.terminate();
  }
}

const row = (label, times) => ({
  'receipt, ms': label,
  ...Object.fromEntries([50, 90, 99, 100].map((p) => [`p${p}`, percentile(times, p).toFixed(1)])),
});

export default async function latency({ quick }) {
  const count = quick ? 500 : 5000;
  const settings = { output: { keep: '500MB' } };
  const alone = await withDaemon(settings, ({ address }) => sampleReceipts(address, count / 5));
  const beside = await withDaemon(settings, (daemon) => sampleBesideFlood(daemon, count));
  printTable([row('alone', alone), row('beside a flood', beside)]);
  printTable([checkTarget('99th percentile beside a flood', percentile(beside, 99), TARGET)]);
}
