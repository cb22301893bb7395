// A host that was away catches up on the announcements within its look-back, and counts the others.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  announcedIds,
  askApi,
  assertKept,
  failed,
  KEPT_STREAM,
  part,
  sent,
  startKeeper,
  startKeepers,
  traceId,
  untilCounts,
  untilCutOff,
  untilListeners,
  untilReport,
} from './support/announcing.mjs';
import { startCollector, startServer, untilDrained } from './support/nats.mjs';
import { startProxy } from './support/proxy.mjs';

const SHORT = { look_back: '1s' };
const PAST_SHORT_MS = 2500;

/** As startKeepers, and db reaches the broker through `proxy`. */
async function startWithProxy(t, config) {
  const server = await startServer(t);
  const proxy = await startProxy(t, server);
  const collector = await startCollector(t, server.url);
  const web = await startKeeper(t, server.url, 'web');
  const db = await startKeeper(t, proxy.url, 'db', config);
  await untilListeners(server, 2);
  return { server, proxy, collector, web, db };
}

/** Each takes db away, and resolves to a function that brings it back. */
const ABSENCES = {
  stopped: async (t, { db, proxy }, config) => {
    await db.stop();
    return () => startKeeper(t, proxy.url, 'db', config, db.dir);
  },
  killed: async (t, { db, proxy }, config) => {
    await db.kill();
    return () => startKeeper(t, proxy.url, 'db', config, db.dir);
  },
  'cut off': async (_, { db, proxy }) => {
    proxy.cut();
    await untilCutOff(db);
    return () => (proxy.mend(), db);
  },
};

/** Fails a trace on web, and resolves to that span once the broker has its announcement. */
async function announce(web, trace) {
  const before = (await web.report()).announcements.sent;
  const spans = await sent(web, failed('web', trace));
  await untilCounts(web, { sent: before + 1 });
  return spans;
}

/** Resolves to the spans of a trace that fails on web, once the collector has them. */
async function keepOne({ web, db, collector }, trace) {
  const before = (await collector.report()).events.received;
  const spans = [...(await sent(db, part('db', trace))), ...(await announce(web, trace))];
  await collector.untilReceived(before + spans.length);
  return spans;
}

describe('catching up', { concurrency: 8 }, () => {
  for (const [absence, leave] of Object.entries(ABSENCES)) {
    test(`a host that was ${absence} sends its part, and nothing twice`, async (t) => {
      const fleet = await startWithProxy(t);
      const wanted = [await keepOne(fleet, 1), await sent(fleet.db, part('closed', 2))];
      await fleet.db.flush();
      await sent(fleet.db, part('db', 3));
      wanted.push(await sent(fleet.db, part('open', 2)));
      const comeBack = await leave(t, fleet);
      wanted.push(await announce(fleet.web, 2));

      const db = await comeBack();
      await untilReport(fleet.collector, ({ events }) => events.received >= wanted.flat().length);
      wanted.push(await sent(db, failed('later', 1), failed('later', 2)));
      await untilCounts(db, { late: 0, batches_missed: 0 });
      await assertKept(t, fleet, [fleet.web, db], wanted.flat());
      assert.deepEqual(await announcedIds(fleet.server), [[traceId(1)], [traceId(2)]]);
    });

    test(`a host that was ${absence} for over its look-back counts what is late`, async (t) => {
      const fleet = await startWithProxy(t, SHORT);
      await sent(fleet.db, part('db', 1));
      const comeBack = await leave(t, fleet, SHORT);
      const wanted = await sent(fleet.web, failed('web', 1), failed('web', 2));
      await untilCounts(fleet.web, { sent: 2 });
      await sleep(PAST_SHORT_MS);
      const db = await comeBack();
      await untilCounts(db, { late: 2, batches_missed: 0 });
      await assertKept(t, fleet, [fleet.web, db], wanted);
    });

    test(`a host that was ${absence} counts the messages that are gone`, async (t) => {
      const fleet = await startWithProxy(t);
      const wanted = [await keepOne(fleet, 1), await sent(fleet.db, part('db', 4))];
      const comeBack = await leave(t, fleet);
      for (const trace of [2, 3, 4]) wanted.push(await announce(fleet.web, trace));
      await askApi(fleet.server, `STREAM.PURGE.${KEPT_STREAM}`, { keep: 1 });
      const db = await comeBack();
      await untilCounts(db, { batches_missed: 2, late: 0 });
      await assertKept(t, fleet, [fleet.web, db], wanted.flat());
    });
  }

  for (const end of [undefined, 'stop', 'kill']) {
    test(`a host that is cut off announces afterwards${end ? `, despite a ${end}` : ''}`, async (t) => {
      const fleet = await startWithProxy(t);
      let { db } = fleet;
      await ABSENCES['cut off'](t, fleet);
      const wanted = [await sent(fleet.web, part('web', 1)), await sent(db, failed('db', 1))];
      await untilReport(db, ({ forward }) => forward.backlog_bytes);
      if (end) {
        await db[end]();
        db = await startKeeper(t, fleet.proxy.url, 'db', {}, db.dir);
      }
      fleet.proxy.mend();
      await assertKept(t, fleet, [fleet.web, db], wanted.flat());
      assert.deepEqual(await announcedIds(fleet.server), [[traceId(1)]]);
    });
  }

  test('a host that is cut off for over its look-back counts what it leaves out', async (t) => {
    const fleet = await startWithProxy(t, SHORT);
    const { web, db } = fleet;
    const comeBack = await ABSENCES['cut off'](t, fleet);
    await sent(web, part('web', 1));
    const wanted = await sent(db, failed('db', 1), failed('db', 2));
    await untilReport(db, ({ forward }) => forward.backlog_bytes);
    await sleep(PAST_SHORT_MS);
    comeBack();
    await untilCounts(db, { sent: 0, left_out: 2 });
    await db.until(() => /longer than look_back.* not announced/.test(db.stderr), 'the warning');
    await assertKept(t, fleet, [web, db], wanted);
  });

  const LOSSES = {
    'the stream is deleted': (server) => askApi(server, `STREAM.DELETE.${KEPT_STREAM}`),
    'the broker restarts': (server) => server.kill().then(() => server.start()),
    "the broker's store is lost": async (server) => {
      await server.kill();
      fs.rmSync(path.join(server.dir, 'jetstream'), { recursive: true });
      await server.start();
    },
  };
  for (const [loss, cause] of Object.entries(LOSSES)) {
    test(`hosts go on after ${loss}`, async (t) => {
      const fleet = await startKeepers(t);
      const wanted = [await keepOne(fleet, 1), await keepOne(fleet, 2)];
      await untilDrained(fleet.server);
      await cause(fleet.server);
      wanted.push(await keepOne(fleet, 3));
      await untilCounts(fleet.db, { received: 3, late: 0, batches_missed: 0 });
      await assertKept(t, fleet, [fleet.web, fleet.db], wanted.flat());
    });
  }

  test('a stopped host reads a new stream from its start, though it is as long', async (t) => {
    const fleet = await startWithProxy(t);
    const wanted = [await keepOne(fleet, 1), await sent(fleet.db, part('db', 2), part('db', 3))];
    const comeBack = await ABSENCES.stopped(t, fleet);
    await LOSSES['the stream is deleted'](fleet.server);
    for (const trace of [2, 3]) wanted.push(await announce(fleet.web, trace));
    await assertKept(t, fleet, [fleet.web, await comeBack()], wanted.flat());
  });

  test('a new host follows the traces that were announced before it, and has missed none', async (t) => {
    const fleet = await startKeepers(t);
    const { server, web, db } = fleet;
    const wanted = [await announce(web, 1), await announce(web, 2)];
    await askApi(server, `STREAM.PURGE.${KEPT_STREAM}`, { keep: 1 });
    const joined = await startKeeper(t, server.url, 'new');
    await sent(joined, part('new', 3));
    wanted.push(await sent(joined, part('new', 2)));
    await untilCounts(joined, { received: 1, late: 0, batches_missed: 0 });
    await assertKept(t, fleet, [web, db, joined], wanted.flat());
  });
});
