// `find` and `why` at collectors, for traces that cross hosts whose clocks differ.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { convertFiles, traced } from './support/cli.mjs';
import {
  call,
  fileOf,
  gc,
  hold,
  named,
  resumed,
  samples,
  span,
  traceId,
  why,
  whyText,
} from './support/explained.mjs';
import { eventually } from './support/eventually.mjs';
import { succeed } from './support/formats.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { startServices, startTwoHosts } from './support/two-hosts.mjs';

const EPOCH_MS = 1_700_000_000_000;
const APP = '@/app/a.js';

const json = async (args, env) => JSON.parse((await succeed([...args, '--json'], { env })).stdout);
const between = (from, to) => ['--since', `${EPOCH_MS + from}`, '--until', `${EPOCH_MS + to}`];
const brief = ({ causes }) =>
  causes.map((c) => [c.kind, c.ns / 1e6, c.service, c.host, c.function].filter(Boolean).join(' '));

/** Moves events, and the samples in them, by `ms`. */
function moved(events, ms) {
  const move = (key, value) => (/^(ts|startTime|endTime)$/.test(key) ? value + ms * 1000 : value);
  return JSON.parse(JSON.stringify(events), move);
}

/** The same service and pid on both hosts: web calls db, which queues, runs and collects. */
const partsOf = (trace) => ({
  web: [span('GET /', 0, 400, { trace, kind: 'server' }), call('query', 0, 400, 2, { trace })],
  db: [
    span('answer', 210, 390, { trace, id: 3, parent: 2, kind: 'server' }),
    resumed(10, 210, { trace, id: 3, on: 'request', blocked: 200 }),
  ],
  samples: [samples([[210, 390, `score${APP}`, trace, 3]])],
  pauses: [hold(10, 210, { trace: 90, by: 'POST /x', function: 'f', file: '/a.js' }), gc(250, 300)],
});
const CAUSES = [
  'blocked 200 shop db f',
  'cpu 130 shop db score',
  'gc 50 shop db score',
  'wait 20 shop db',
];

test('parts in several files of two collectors are one request, whatever the clocks', async (t) => {
  const fleet = await startTwoHosts(t);
  const skews = [0, -300, 40, -7000, 1_500_000, -1_500_000];
  const startOf = (i) => i * 10_000_000;
  for (const [i, skew] of skews.entries()) {
    const { web, ...rest } = partsOf(i + 1);
    await fleet.web.send(named(moved(web, startOf(i))));
    for (const events of Object.values(rest)) {
      await fleet.db.send(named(moved(events, startOf(i) + skew)));
      await fleet.forward();
      await fleet.rotate();
    }
  }
  for (const [dirs, env] of [
    [fleet.dirs, {}],
    [[...fleet.dirs].reverse(), { TRACED_NO_INDEX: '1' }],
  ]) {
    const rows = await json(['find', ...dirs], env);
    assert.deepEqual(
      rows.map(({ trace, name, service, host }) => [trace, name, service, host]),
      skews.map((_, i) => [traceId(i + 1), 'GET /', 'shop', 'web']),
    );
    for (const [i, skew] of skews.entries()) {
      const window = between(startOf(i), startOf(i) + 1000);
      for (const choice of [['--trace', traceId(i + 1)], window, ['--all', ...window]]) {
        const report = await json(['why', ...dirs, ...choice], env);
        assert.deepEqual(brief(report), CAUSES, `${skew} ms: ${choice.join(' ')}`);
      }
    }
  }

  // This has three requests, and of the fourth only the callee.
  assert.equal((await why(...fleet.dirs, '--all', ...between(0, startOf(3) - 1000))).count, 3);

  const last = ['--trace', traceId(skews.length)];
  const text = await whyText(...fleet.dirs, ...last);
  assert.match(text, /^GET \/ in shop on web took 400 ms/);
  assert.match(text, /cpu +in score, \/app\/a.js:7, during answer, in shop on db\n/);
  assert.match(text, /\* +answer +in shop on db\n/);
  assert.match(text, /answer in shop on db is moved 25 min later/);
  assert.match(
    `${(await traced(['find', ...fleet.dirs])).stdout}`,
    /HOST +SERVICE.*\n.* web +shop /,
  );

  await inPerfetto(t, await convertFiles([...fleet.dirs, ...last]), (trace) => {
    const spans = trace.slices.filter(({ args }) => args.span_id && !args.waited_us);
    assert.deepEqual(
      spans.map(({ name, process }) => `${name} in ${process.split(' (')[0]}`).sort(),
      ['GET / in web: shop', 'answer in db: shop', 'query in web: shop'],
    );
    assert.equal(trace.samples().length, 18);
    assert.ok(trace.slices.some(({ name }) => name === 'minor GC'));
  });
});

for (const format of ['perfetto', 'ndjson']) {
  test(`one collector keeps apart hosts with one pid, in its spool and in ${format}`, async (t) => {
    const collector = { outputs: [{ dir: 'out', formats: [format] }] };
    const fleet = await startTwoHosts(t, { together: true, collector });
    const { web, db, samples: sampled, pauses } = partsOf(1);
    const trace = ['--trace', traceId(1)];
    // The pid goes to web in the first file, and to db in the second.
    await fleet.web.send(named([...web, samples([[220, 380, `other${APP}`]]), gc(220, 380)]));
    await fleet.forward();
    await fleet.db.send(named(db));
    await fleet.forward();
    await fleet.rotate();
    await fleet.db.send(named([...sampled, ...pauses]));
    await fleet.forward();

    const control = ['--control', fleet.collectors[0].control];
    assert.deepEqual(brief(await why(...control, ...trace)), CAUSES);
    assert.deepEqual(brief(await why(...control, '--all', ...between(0, 1000))), CAUSES);
    await fleet.rotate();
    const merged = path.join(scratchDir(), 'merged.json');
    await succeed(['convert', ...fleet.dirs, '-o', merged]);
    for (const input of [control, fleet.dirs, [merged]]) {
      assert.deepEqual(brief(await why(...input, ...trace)), CAUSES);
      const filter = ['--filter', "service == 'shop' and name == 'answer'", ...between(0, 1000)];
      const rows = await json(['find', ...input, ...filter]);
      assert.deepEqual(
        rows.map(({ service, host }) => [service, host]),
        [['shop', 'db']],
      );
    }
  });
}

test('a callee with a clock ahead is moved into a call that failed, unless it queued', async () => {
  const causesOf = async (start, failure, ...more) => {
    const served = span('answer', start, start + 80, {
      id: 3,
      parent: 2,
      service: 'db',
      kind: 'server',
    });
    const root = span('GET /', 0, 100, { error: true });
    const failed = call('query', 0, 100, 2, { error: true, ...failure });
    return brief(await why(fileOf([root, failed, served, ...more]), '--trace', traceId(1)));
  };
  const fitted = ['unknown 80 db', 'wait 20 db'];
  const queued = (ms) =>
    resumed(5000 - ms, 5000, { id: 3, service: 'db', on: 'request', blocked: ms });
  assert.deepEqual(await causesOf(5000, { status: 500 }), fitted);
  assert.deepEqual(await causesOf(5000, { 'rpc.grpc.status_code': 13 }), fitted);
  assert.deepEqual(await causesOf(600_000, {}), fitted);
  assert.deepEqual(await causesOf(5000, {}), ['wait 100 db']);
  assert.deepEqual(await causesOf(5000, { status: 504 }), ['wait 100 db']);
  assert.deepEqual(await causesOf(5000, {}, queued(4990)), ['wait 100 db']);
  assert.notDeepEqual(await causesOf(5000, {}, queued(1)), ['wait 100 db']);
});

test('a moved callee leaves the time in which its caller was blocked', async () => {
  const events = [
    span('GET /', 0, 400),
    call('query', 0, 400, 2),
    span('answer', 9000, 9080, { id: 3, parent: 2, service: 'db', kind: 'server' }),
    resumed(0, 400, { on: 'socket', blocked: 300 }),
    hold(100, 400, { function: 'f', file: '/a.js' }),
  ];
  const report = await why(fileOf(events), '--trace', traceId(1));
  assert.deepEqual(brief(report), ['blocked 300 shop f', 'unknown 80 db', 'wait 20 db']);
});

test('a sample is not blamed for a long time whose other samples were not kept', async () => {
  const events = [
    span('GET /', 0, 400),
    resumed(0, 400, { on: 'timer', blocked: 400 }),
    samples([[200, 210, `tick${APP}`]]),
  ];
  const causesOf = async (...more) =>
    brief(await why(fileOf([...events, ...more]), '--trace', traceId(1)));
  assert.deepEqual(await causesOf(), ['blocked 390 shop', 'blocked 10 shop tick']);
  assert.deepEqual(await causesOf(hold(0, 400, { trace: 2, function: 'f', file: '/a.js' })), [
    'blocked 390 shop f',
    'blocked 10 shop tick',
  ]);
});

/** The shop's `dir` has the source of the function that took most of the first trace's time. */
async function assertBlamesShop(inputs, dir) {
  const report = await why(...inputs, '--trace', traceId(1));
  assert.deepEqual([report.service, report.host], ['front', 'web']);
  const cause = report.causes.find((each) => each.function === 'buildReport');
  assert.ok(cause?.ns > 100e6, JSON.stringify(report));
  assert.deepEqual(
    [cause.kind, cause.service, cause.host, cause.file],
    ['cpu', 'shop', 'db', path.join(dir, 'src/report.ts')],
  );
}

for (const { withSdk, skewSeconds, isEarlier } of [
  { skewSeconds: 900 },
  { isEarlier: true },
  { withSdk: true, isEarlier: true },
]) {
  const how = `${withSdk ? "OpenTelemetry's spans" : 'the preload'}, in ${isEarlier ? 'an earlier' : 'the open'} segment`;
  test(`why names the function on a host that kept the trace for another: ${how}`, async (t) => {
    const fleet = await startTwoHosts(t, {
      web: { rules: [{ keep_trace: "name == 'verdict'" }] },
      db: { rules: [{ keep_trace: "name == 'never'" }], skewSeconds },
    });
    const { get, exit, dir } = await startServices(t, fleet, { withSdk });
    await get('/report?ms=200', traceId(1));
    await get('/wait?ms=1', traceId(2));
    await exit();
    if (isEarlier) await fleet.forward();
    await fleet.web.send([{ ...span('verdict', 0, 1, { id: 9 }), ts: Date.now() * 1000 }]);

    const onDb = [
      'find',
      '--control',
      fleet.collectors[1].control,
      '--last',
      '1h',
      '--until',
      `${Date.now() + 1_800_000}`,
    ];
    await eventually(async () => assert.equal((await json(onDb)).length, 1));
    await fleet.rotate();
    await fleet.forward();
    await fleet.rotate();
    await assertBlamesShop(fleet.dirs, dir);
    assert.deepEqual(
      (await json(['find', ...fleet.dirs])).map(({ trace }) => trace),
      [traceId(1)],
    );
    const { functions } = await json([
      'stats',
      ...fleet.dirs,
      '--trace',
      traceId(1),
      '--top',
      '999',
    ]);
    assert.ok(
      functions.some(({ name }) => name === 'buildReport'),
      'its samples are there',
    );
  });
}
