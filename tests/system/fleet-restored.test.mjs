// A host that is restored from a snapshot loses nothing, and true repeats are still dropped.
//
// A machine that resumes from a snapshot of its memory has the same run id and numbers as the first
// time, and the same state of its kernel's random generator. Here a daemon starts twice from one
// state directory with the same random numbers, which gives it two such futures.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { askApi, assertShows, part, sent, untilReport } from './support/announcing.mjs';
import { startControlled } from './support/controlled.mjs';
import { numbered, onWallClock } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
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
import { repeatedRandom } from './support/repeated-random.mjs';

const ONE_SEGMENT = { rotate: { every: '24h' } };

/** The host, run, segment and first event in a batch's header. */
const numbersOf = ({ data }) => data.toString('hex', 8, 112);

/** Returns a function that puts a host's state back. The directory stays, as on a restored disk. */
function saveState({ dir }) {
  const [state, saved] = [path.join(dir, 'state'), scratchDir()];
  fs.cpSync(state, saved, { recursive: true });
  return () => {
    for (const name of fs.readdirSync(state)) fs.rmSync(path.join(state, name));
    fs.cpSync(saved, state, { recursive: true });
  };
}

/** Sends `size` spans in each of `count` live steps, and resolves to them. */
async function sendSteps(host, name, count, size = 1) {
  const queued = ({ forward }) => forward.backlog_bytes + forward.bytes_sent;
  const spans = [];
  for (let step = 1; step <= count; step++) {
    const before = queued(await host.report());
    const parts = Array.from({ length: size }, (_, i) => part(`${name} ${i}`, step));
    spans.push(...(await sent(host, ...parts)));
    await untilReport(host, (now) => queued(now) > before);
  }
  return spans;
}

/** Resolves to the `events` and `messages` of a future for each of `sizes`, taken off the broker. */
async function futuresOf(t, server, sizes) {
  const original = await startHost(t, server.url, ONE_SEGMENT);
  await original.stop();
  const [restore, futures] = [saveState(original), []];
  for (const [name, size] of sizes.entries()) {
    restore();
    const { config, dir } = original;
    const host = await startControlled(t, config, dir, { env: repeatedRandom() });
    const events = await sendSteps(host, `span of ${name}:`, 2, size);
    events.push(...(await sent(host, ...onWallClock(numbered(`slice of ${name}: `, size)))));
    await host.stop();
    futures.push({ events, messages: await eventually(() => server.messages()) });
    await askApi(server, `STREAM.PURGE.${STREAM}`);
    assert.equal(numbersOf(futures.at(-1).messages[0]), numbersOf(futures[0].messages[0]));
  }
  return futures;
}

async function publishAll(server, messages) {
  for (const { subject, data } of messages) await eventually(() => server.publish(subject, data));
  await untilDrained(server);
}

describe('a restored host', { concurrency: true }, () => {
  test('loses nothing when it uses its numbers again, for as many, fewer or more', async (t) => {
    const server = await startServer(t);
    const futures = await futuresOf(t, server, [2, 2, 1, 3]);
    const collector = await startCollector(t, server.url);
    for (const { messages } of futures) await publishAll(server, messages);
    await assertShows(
      t,
      await collector.stop(),
      futures.flatMap(({ events }) => events),
    );
  });

  test("has its retries dropped in both futures, also across a collector's kill", async (t) => {
    const server = await startServer(t);
    const futures = await futuresOf(t, server, [2, 2]);
    let collector = await startCollector(t, server.url);
    for (const message of futures.flatMap(({ messages }) => messages)) {
      await publishAll(server, [message, message]);
      await collector.kill();
      collector = await startCollector(t, server.url, {}, collector.dir);
      await publishAll(server, [message]);
    }
    await assertShows(
      t,
      await collector.stop(),
      futures.flatMap(({ events }) => events),
    );
  });

  test('repeats none of the steps that were waiting on its restored disk', async (t) => {
    const server = await newServer(t);
    const first = await startHost(t, server.url, ONE_SEGMENT);
    // More steps than a collector remembers nonces.
    const events = await sendSteps(first, 'waiting', 6);
    const restore = saveState(first);
    await server.start();
    const collector = await startCollector(t, server.url);
    await forwardAll(first);
    events.push(...(await sent(first, part('after the snapshot', 1))));
    await forwardAll(first);
    await first.kill();

    restore();
    const second = await startHost(t, server.url, {}, first.dir);
    events.push(...(await sent(second, part('restored', 1))));
    await second.stop();
    await untilDrained(server);
    assert.ok((await collector.report()).collect.batches_repeated >= 6);
    await assertShows(t, await collector.stop(), events);
  });
});
