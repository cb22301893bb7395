// A billion events over thousands of rotations, with retention on and connections churning. Memory
// and descriptors must stay flat, and the accounts exact. --quick sends a hundredth.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { descriptorsOf, flushed, statusOf } from '../system/support/observed.mjs';
import { connect, send } from '../system/support/sender.mjs';
import { assertSequences, eventLines, NO_TEST } from '../system/support/sequences.mjs';
import { BATCH_EVENTS, flood } from './flood.mjs';
import { withDaemon } from './long-run.mjs';
import { percentile } from './percentile.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const EVENTS = 1e9;
const FLOODERS = 2;
const BATCHES_PER_CONNECTION = 10;
const SAMPLE_MS = 200;
const SETTINGS = {
  rotate: { size: '16MiB' },
  limits: { spool: '128MiB' },
  output: { keep: '100MB' },
};

/** Short connections of senders that are never seen again, each with a bad line. */
async function churn(address, totals, isOver) {
  while (!isOver()) {
    const id = totals.connections++;
    const connection = await connect(address);
    await connection.write(
      `{"ph":"M","name":"sender","args":{"name":"job ${id}"}}\n` +
        `{"ph":"B","name":"task ${id}","pid":${id + 1}}\n{"name":oops}\n{"ph":"E","pid":${id + 1}}\n`,
    );
    const receipt = await connection.finish();
    assert.equal(receipt.rejected, 1);
    totals.received += receipt.received;
    totals.rejected++;
    totals.namings++;
    await sleep(5);
  }
}

async function floodInTurns(address, totals, events) {
  for (let left = events / BATCH_EVENTS; left > 0; left -= BATCHES_PER_CONNECTION) {
    const received = await flood(address, (sent) => sent < Math.min(left, BATCHES_PER_CONNECTION));
    totals.received += received;
    totals.connections++;
  }
}

async function watch(daemon, isOver) {
  const samples = [];
  for (; !isOver(); await sleep(SAMPLE_MS)) {
    const { memory, events } = await statusOf(daemon);
    const descriptors = descriptorsOf(daemon);
    samples.push({ rssMiB: memory.resident_bytes / MIB, descriptors, events: events.received });
  }
  return samples;
}

/** After all that, a numbered sequence must still come out whole. */
async function checkLastFile(daemon) {
  await send(daemon.address, eventLines('last', 0, 1000));
  await flushed(daemon);
  const { dir } = daemon.config.outputs[0];
  const newest = fs.readdirSync(dir).findLast((name) => name.endsWith('.pftrace'));
  await assertSequences(NO_TEST, [{ perfetto: path.join(dir, newest) }], { last: 1000 });
}

async function run(daemon, events) {
  const idleDescriptors = async () => (await flushed(daemon)) && descriptorsOf(daemon);
  await send(daemon.address, '{"name":"first"}\n');
  const descriptorsBefore = await idleDescriptors();

  const totals = { received: 1, rejected: 0, namings: 0, connections: 1 };
  let isOver = false;
  const floods = Array.from({ length: FLOODERS }, () =>
    floodInTurns(daemon.address, totals, events / FLOODERS),
  );
  const [samples] = await Promise.all([
    watch(daemon, () => isOver),
    churn(daemon.address, totals, () => isOver),
    Promise.all(floods).finally(() => (isOver = true)),
  ]);

  const status = await flushed(daemon);
  const [output] = status.outputs;
  const { received, rejected, connections } = totals;
  const written = received - rejected;
  assert.deepEqual(status.events, { received, rejected, filtered: 0, pending: 0, written });
  // A sender's name is used when it is read, and never reaches an output as an event.
  assert.equal(output.events_written, written - totals.namings);
  assert.equal(status.connections.accepted, connections);
  assert.equal(output.files_written, output.files + output.files_deleted);
  assert.ok(output.files_deleted > 0 && output.bytes <= output.limit_bytes, 'retention works');
  await checkLastFile(daemon);
  return { status, samples, leaked: (await idleDescriptors()) - descriptorsBefore };
}

function quarterRow(samples, quarter) {
  const part = samples.filter((_, i) => Math.floor((4 * i) / samples.length) === quarter);
  const of = (key, percent) =>
    percentile(
      part.map((sample) => sample[key]),
      percent,
    );
  return {
    quarter: quarter + 1,
    events: of('events', 100),
    'median RSS, MiB': of('rssMiB', 50).toFixed(1),
    'most RSS, MiB': of('rssMiB', 100).toFixed(1),
    'most descriptors': of('descriptors', 100),
  };
}

export default async function soak({ quick }) {
  const events = quick ? EVENTS / 100 : EVENTS;
  const { status, samples, leaked } = await withDaemon(SETTINGS, (daemon) => run(daemon, events));
  console.log(
    `- ${status.events.received} events, all accounted for, in ${status.uptime_seconds} s, ` +
      `over ${status.connections.accepted} connections and ${status.spool.segment - 1} rotations; ` +
      `retention deleted ${status.outputs[0].files_deleted} files`,
  );
  const quarters = [0, 1, 2, 3].map((quarter) => quarterRow(samples, quarter));
  printTable(quarters);

  // The first quarter includes warming up. RSS falls after each segment, so the tops are compared.
  const growth = quarters[3]['most RSS, MiB'] - quarters[1]['most RSS, MiB'];
  printTable([
    checkTarget('peak RSS', status.memory.peak_bytes / MIB, { atMost: 64, unit: ' MiB' }),
    checkTarget('most RSS, last quarter over second', growth, { atMost: 2, unit: ' MiB' }),
    checkTarget('descriptors gained, idle to idle', leaked, { atMost: 0, unit: '' }),
  ]);
}
