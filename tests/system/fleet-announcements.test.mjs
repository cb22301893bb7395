// What hosts announce, and what the others do with it, whatever their rules and outputs.

import assert from 'node:assert/strict';
import path from 'node:path';
import { describe, test } from 'node:test';
import {
  announcedIds,
  announcement,
  askApi,
  assertKept,
  assertShows,
  failed,
  KEEP_FAILED,
  KEPT_STREAM,
  part,
  sent,
  startKeeper,
  startKeepers,
  traceId,
  untilCounts,
  untilListeners,
  untilReport,
} from './support/announcing.mjs';
import { segmentsIn } from './support/configured.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { eventually } from './support/eventually.mjs';
import { metricsOf, untilFailing } from './support/fleet.mjs';
import { startCollector, startServer, STREAM } from './support/nats.mjs';

const assertAnnounced = async (server, traces) =>
  assert.deepEqual((await announcedIds(server)).flat().sort(), traces.map(traceId));

describe('announcements', { concurrency: true }, () => {
  test('hosts with different rules follow each other, and one with none sends all', async (t) => {
    const fleet = await startKeepers(t, {
      web: { metrics: ANY_TCP_PORT },
      db: { rules: [{ keep_trace: 'args.vip' }] },
    });
    const { server, web, db } = fleet;
    const plain = await startKeeper(t, server.url, 'plain', { rules: [] });
    await sent(web, part('web', 3, { vip: true }), part('web', 5));
    await sent(db, failed('db', 4));
    const wanted = [
      await sent(plain, part('plain', 1), failed('plain', 5)),
      await sent(web, part('web', 2), failed('web', 1)),
      await sent(db, part('db', 1), part('db', 2, { vip: true })),
    ];
    await untilCounts(web, { sent: 1, received: 2, left_out: 0, late: 0, batches_missed: 0 });
    assert.match(await web.ask('status'), /traces announced: 1 sent/);
    assert.match(await metricsOf(web), /^traced_announcements_sent_total 1$/m);
    assert.equal((await plain.report()).announcements, undefined);
    await assertKept(t, fleet, [web, db, plain], wanted.flat());
    await assertAnnounced(server, [1, 2]);
  });

  test('a top-level rule announces too', async (t) => {
    const fleet = await startKeepers(t, { web: { rules: [] } });
    const { web, db } = fleet;
    await web.reloadWith({ rules: KEEP_FAILED });
    await sent(web, part('web', 3));
    const wanted = [
      await sent(web, failed('web', 1), part('web', 2)),
      await sent(db, part('db', 1), failed('db', 2)),
    ];
    await assertKept(t, fleet, [web, db], wanted.flat());
  });

  test('a trace is announced once, though it fails on a second host, and again later', async (t) => {
    const fleet = await startKeepers(t);
    const { server, web, db } = fleet;
    const wanted = [await sent(db, part('early', 1)), await sent(web, failed('web', 1))];
    for (const host of [web, db]) await untilCounts(host, { received: 1 });
    for (const round of ['before a rotation', 'after it']) {
      wanted.push(await sent(db, failed(`db ${round}`, 1)), await sent(web, failed(round, 1)));
      await Promise.all([web.flush(), db.flush()]);
    }
    await assertKept(t, fleet, [web, db], wanted.flat());
    await assertAnnounced(server, [1]);
  });

  test('named traces and those of else are not announced', async (t) => {
    const fleet = await startKeepers(t, { web: { rules: [{ ...KEEP_FAILED[0], else: '100%' }] } });
    const { server, web, db } = fleet;
    await sent(db, part('db', 'req-17'), part('db', 2));
    const wanted = [
      await sent(web, failed('web', 'req-17'), part('web', 2), failed('web', 1)),
      await sent(db, part('db', 1)),
    ];
    await assertKept(t, fleet, [web, db], wanted.flat());
    await assertAnnounced(server, [1]);
  });

  test('a full work queue does not hold them up', async (t) => {
    const server = await startServer(t);
    const [web, db] = await Promise.all(
      ['web', 'db'].map((name) => startKeeper(t, server.url, name)),
    );
    const { config } = await askApi(server, `STREAM.INFO.${STREAM}`);
    await askApi(server, `STREAM.UPDATE.${STREAM}`, { ...config, max_bytes: 1 });
    const wanted = [
      await sent(db, part('db', 1), part('db', 2)),
      await sent(web, failed('web', 1)),
    ];
    for (const host of [web, db]) await untilFailing(host, 'forward', /maximum bytes/);
    wanted.push(await sent(web, failed('web', 2)));
    assert.equal((await untilCounts(db, { received: 2 })).error, undefined);

    await askApi(server, `STREAM.UPDATE.${STREAM}`, config);
    const collector = await startCollector(t, server.url);
    await assertKept(t, { server, collector }, [web, db], wanted.flat());
  });

  test('files beside the broker go by their own rules', async (t) => {
    const outputs = [{ dir: 'out' }, { dir: 'vip', rules: [{ keep_trace: 'args.vip' }] }];
    const fleet = await startKeepers(t, { db: { outputs } });
    const { server, web, db } = fleet;
    const [shared, vip] = await sent(db, part('db', 1), part('db', 2, { vip: true }));
    await sent(web, part('web', 2));
    await assertKept(t, fleet, [web, db], [shared, ...(await sent(web, failed('web', 1)))]);
    await assertAnnounced(server, [1]);
    await assertShows(t, db.segments(), [shared, vip]);
    await assertShows(t, segmentsIn(db, path.join(db.dir, 'vip')), [vip]);
  });

  test('a reload removes the rule, and adds it again', async (t) => {
    const fleet = await startKeepers(t);
    const { server, web, db } = fleet;
    const connections = async () => (await server.monitor('connz')).num_connections;
    await db.reloadWith({ outputs: [{ forward: server.url }] });
    await untilReport(db, ({ announcements }) => !announcements);
    await eventually(async () => assert.equal(await connections(), 4));
    const wanted = [await sent(db, failed('db', 1), part('db', 2))];
    await fleet.collector.untilReceived(2);

    await db.reloadWith({});
    await sent(web, part('web', 1));
    await sent(db, part('db', 5));
    wanted.push(await sent(db, part('db', 3), failed('db', 4)));
    wanted.push(await sent(web, failed('web', 2), failed('web', 3), part('web', 4)));
    await assertKept(t, fleet, [web, db], wanted.flat());
  });

  test('a reload moves them to another broker, whose numbers are lower', async (t) => {
    const { web, db, collector } = await startKeepers(t);
    const wanted = [];
    for (const trace of [1, 2]) {
      wanted.push(await sent(db, part('db', trace)), await sent(web, failed('web', trace)));
      await collector.untilReceived(2 * trace);
    }
    wanted.push(await sent(db, part('db', 3)));

    const server = await startServer(t);
    const outputs = [{ forward: server.url, rules: KEEP_FAILED }];
    await collector.reloadWith({ listen: [server.url] });
    await web.reloadWith({ outputs });
    wanted.push(await sent(web, failed('web', 3)));
    await untilListeners(server, 1);
    await db.reloadWith({ outputs });
    await untilCounts(db, { address: server.url });
    await assertKept(t, { server, collector }, [web, db], wanted.flat());
  });
});

// It runs alone, since it cannot publish a message again after a timeout.
test('garbage and a later version are passed over and counted', async (t) => {
  const fleet = await startKeepers(t);
  const { server, web, db } = fleet;
  await sent(db, part('db', 2), part('db', 3), part('db', 4));
  const wanted = await sent(db, part('db', 1));
  const huge = 'x'.repeat(1_000_000);
  await assert.rejects(server.publish(KEPT_STREAM, huge), /exceeds maximum/);
  // A stream that an administrator has made may lack that limit.
  const { config } = await server.api(`STREAM.INFO.${KEPT_STREAM}`);
  await server.api(`STREAM.UPDATE.${KEPT_STREAM}`, { ...config, max_msg_size: -1 });
  const garbage = [
    '',
    'TRCA',
    huge,
    announcement([2], 2),
    announcement([3]).subarray(0, -1),
    announcement([4]).fill('X', 0, 1),
  ];
  for (const message of [...garbage, announcement([1])]) await server.publish(KEPT_STREAM, message);
  await untilCounts(db, { received: 1, late: 0, batches_missed: garbage.length });
  await assertKept(t, fleet, [web, db], wanted);
});
