// The rate, errors and durations of requests in the metrics, counted before the rules.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { Program, request as get } from './support/client.mjs';
import { startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { eventually } from './support/eventually.mjs';
import { metricsOf, startFleet } from './support/fleet.mjs';
import { forwardAll, untilDrained } from './support/nats.mjs';
import { breakDir, completed, startObserved, untilStatus } from './support/observed.mjs';
import { pack, post, request, span, startReceiver } from './support/otlp.mjs';
import { scratchDir } from './support/paths.mjs';
import { connect } from './support/sender.mjs';

const BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const DROP_ALL = { metrics: ANY_TCP_PORT, rules: [{ drop: 'name ~ ""' }] };
const [SERVER, CLIENT, CONSUMER] = [2, 3, 5];
const VALUE = String.raw`"((?:[^"\\\n]|\\["\\n])*)"`;
const SAMPLE = new RegExp(
  String.raw`^traced_(\w+)\{service=${VALUE},name=${VALUE}(?:,le="([^"]+)")?\} ([\d.]+)$`,
);
const unescaped = (text) => text.replace(/\\(.)/g, (_, c) => (c === 'n' ? '\n' : c));

/** Resolves to the samples of each series, under "service/name". */
async function scrape(daemon) {
  const series = {};
  for (const line of (await metricsOf(daemon)).split('\n')) {
    if (!line.startsWith('traced_request')) continue;
    const [, metric, service, name, le, value] = SAMPLE.exec(line) ?? assert.fail(line);
    const samples = (series[unescaped(`${service}/${name}`)] ??= {});
    assert.equal(samples[le ?? metric], undefined, `twice: ${line}`);
    samples[le ?? metric] = Number(value);
  }
  return series;
}

/** What scrape() should give for requests of `[series, microseconds, failed]`. */
function figuresOf(requests) {
  const samplesOf = (own) => ({
    requests_total: own.length,
    request_errors_total: own.filter(([, , failed]) => failed).length,
    request_duration_seconds_count: own.length,
    request_duration_seconds_sum: own.reduce((sum, [, us]) => sum + us, 0) / 1e6,
    ...Object.fromEntries(BOUNDS.map((le) => [le, own.filter(([, us]) => us / 1e6 <= le).length])),
    '+Inf': own.length,
  });
  const keys = [...new Set(requests.map(([key]) => key))];
  return Object.fromEntries(
    keys.map((key) => [key, samplesOf(requests.filter(([k]) => k === key))]),
  );
}

const assertFigures = async (daemon, requests) =>
  assert.deepEqual(await scrape(daemon), figuresOf(requests));

async function send(daemon, service, list) {
  const body = pack(request(list, { 'service.name': service }));
  assert.equal((await post(daemon.address, body)).status, 200);
}

const named = (pid, name) => ({ ph: 'M', name: 'process_name', pid, args: { name } });

test('OTLP entry spans show at once, and neither a retry nor the pass counts them again', async (t) => {
  const daemon = await startReceiver(t, DROP_ALL);
  const durations = [0, ...BOUNDS.flatMap((le) => [le * 1e6, le * 1e6 + 1])];
  const roots = durations.map((dur, i) =>
    span(`GET /${i % 3}`, { id: i + 1, dur, status: { code: i % 4 ? 1 : 2 } }),
  );
  const children = [
    span('query', { trace: 1, id: 100, parent: 1, status: { code: 2 } }),
    span('call', { trace: 1, id: 101, parent: 1, kind: CLIENT }),
  ];
  await send(daemon, 'shop', [...children, ...roots]);
  await send(daemon, 'stock', [
    span('reserve', { trace: 1, id: 102, parent: 101, kind: SERVER, attributes: { error: true } }),
    span('consume', { trace: 2, id: 103, parent: 2, kind: CONSUMER, dur: 7000 }),
  ]);
  await post(
    daemon.address,
    request([span('job', { trace: 3, id: 104, parent: 3, flags: 0x301 })]),
  );
  const expected = [
    ...durations.map((dur, i) => [`shop/GET /${i % 3}`, dur, i % 4 === 0]),
    ['stock/reserve', 1000, true],
    ['stock/consume', 7000],
    ['shop/job', 1000],
  ];
  await assertFigures(daemon, expected);
  assert.match(await metricsOf(daemon), /^# TYPE traced_request_duration_seconds histogram$/m);
  for (let i = 0; i < 2; i++) {
    await send(daemon, 'shop', roots);
    assert.deepEqual(await daemon.flush(), []);
    await assertFigures(daemon, expected);
  }
});

test('an entry that only the tree shows is counted in the pass, with no rules too', async (t) => {
  const daemon = await startReceiver(t, { metrics: ANY_TCP_PORT });
  const work = [
    span('work', { trace: 1, id: 2, parent: 1, dur: 300 }),
    span('step', { trace: 1, id: 3, parent: 2, dur: 200 }),
  ];
  await send(daemon, 'worker', [...work, ...work]);
  await send(daemon, 'shop', [span('GET /')]);
  await assertFigures(daemon, [['shop/GET /', 1000]]);
  await daemon.flush();
  await assertFigures(daemon, [
    ['shop/GET /', 1000],
    ['worker/work', 300],
  ]);
});

test('spans from the socket count once, at their end, under the name of their process', async (t) => {
  const daemon = await startControlled(t, DROP_ALL);
  const connection = await connect(daemon.address);
  let sent = 0;
  async function write(...events) {
    await connection.write(events.map((event) => ({ pid: 1, tid: 1, ...event })));
    await daemon.untilReceived((sent += events.length));
  }
  const whole = (trace_id, ts) => ({ name: 'whole', ts, dur: 40, args: { trace_id, span_id: 1 } });
  await write(
    named(1, 'api'),
    whole('a', 100),
    { name: 'trace id alone', ts: 200, dur: 50, args: { trace_id: 'b', error: 'Timeout' } },
    { name: 'inside', ts: 210, dur: 10 },
    { name: 'in no trace', ts: 300, dur: 10 },
    { ph: 'B', name: 'pair', ts: 400, args: { trace_id: 'c', span_id: 1 } },
    { ph: 'E', ts: 460 },
    { ph: 'B', name: 'long', tid: 2, ts: 500, args: { trace_id: 'd', span_id: 1 } },
    { name: 'in no trace', ts: 900, dur: 10 },
  );
  const expected = [['api/whole', 40]];
  await eventually(() => assertFigures(daemon, expected));
  await daemon.flush();
  expected.push(['api/trace id alone', 50, true], ['api/pair', 60]);
  await assertFigures(daemon, expected);

  await write(whole('e', 2_000_000));
  await daemon.flush();
  expected.push(['api/whole', 40]);
  await assertFigures(daemon, expected);

  await write({ ph: 'E', tid: 2, ts: 3_000_500, args: { error: true } });
  await daemon.flush();
  await assertFigures(daemon, [...expected, ['api/long', 3_000_000, true]]);
});

test('an output that is behind counts nothing again, also after a restart', async (t) => {
  const outputs = ['a', 'b'].map((name) => ({ dir: path.join(scratchDir(), name) }));
  const config = completed({ metrics: ANY_TCP_PORT, outputs });
  async function leaveBehind(daemon, trace_id) {
    const repair = breakDir(outputs[1].dir);
    await daemon.send([named(1, 'api'), { name: 'job', pid: 1, dur: 5, args: { trace_id } }]);
    assert.equal((await daemon.tryTo('flush')).status, 1);
    return repair;
  }
  const caughtUp = (status) => status.outputs.every((output) => !output.segments_behind);
  const first = await startObserved(t, config);
  (await leaveBehind(first, 'a'))();
  await eventually(() => first.flush());
  await untilStatus(first, caughtUp);
  await assertFigures(first, [['api/job', 5]]);

  const repair = await leaveBehind(first, 'b');
  await first.kill();
  await first.ended;
  repair();
  const second = await startObserved(t, config);
  await untilStatus(second, caughtUp);
  await assertFigures(second, []);
});

test("the Node client's HTTP requests count, with or without a traceparent", async (t) => {
  const daemon = await startControlled(t, DROP_ALL);
  const main = async ({ configure, span, traceHttp }, { require, say, inputEnded }) => {
    configure({ name: 'shop' });
    traceHttp();
    const server = require('node:http').createServer(async (request, response) => {
      await span('call', { method: 'GET', path: '/other' }, async () => {});
      response.writeHead(Number(request.url.slice(1))).end();
    });
    server.listen(0, '127.0.0.1', () => say(server.address().port));
    await span('job', async () => {});
    await inputEnded();
    server.close();
  };
  const service = new Program(t, daemon.address, main);
  const port = await service.hear();
  for (const [i, status] of [200, 200, 404, 503].entries()) {
    const traceparent = `00-${`${i + 1}`.repeat(32)}-00f067aa0ba902b7-01`;
    await get(port, `/${status}`);
    await get(port, `/${status}`, { headers: { traceparent } });
  }
  await service.exit();
  await daemon.flush();
  const counts = Object.entries(await scrape(daemon)).map(([key, samples]) => [
    key,
    [samples.requests_total, samples.request_errors_total],
  ]);
  assert.deepEqual(Object.fromEntries(counts), {
    'shop/GET /200': [4, 0],
    'shop/GET /404': [2, 0],
    'shop/GET /503': [2, 2],
    'shop/job': [1, 0],
  });
});

test('a collector counts each request of a host once', async (t) => {
  const { server, host, collector } = await startFleet(t, {
    host: { rules: [{ drop: 'name == "noise"' }] },
    collector: DROP_ALL,
  });
  await host.send([
    named(1, 'api'),
    named(2, 'worker'),
    { name: 'whole', pid: 1, ts: 10, dur: 90, args: { trace_id: 'a', span_id: 1 } },
    { name: 'work', pid: 2, ts: 20, dur: 30, args: { trace_id: 'a', span_id: 2, parent_id: 1 } },
    { name: 'trace id alone', pid: 1, ts: 200, dur: 50, args: { trace_id: 'b' } },
    { ph: 'B', name: 'pair', pid: 1, ts: 400, args: { trace_id: 'c', span_id: 1 } },
    { ph: 'E', pid: 1, ts: 460 },
  ]);
  await forwardAll(host);
  await untilDrained(server);
  await collector.flush();
  await assertFigures(collector, [
    ['api/whole', 90],
    ['worker/work', 30],
    ['api/trace id alone', 50],
    ['api/pair', 60],
  ]);
});

test('labels are redacted, renamed, cut and escaped', async (t) => {
  const rename = { rename: '/\\d+$', to: '/:id' };
  const daemon = await startReceiver(t, {
    metrics: ANY_TCP_PORT,
    rules: [{ redact: [{ pattern: 'hunter\\d' }] }, rename],
  });
  const odd = 'a "b" \\n\n} 1';
  const names = ['GET /1', 'GET /2', 'hunter2', odd, `x${'é'.repeat(99)}`, `x${'é'.repeat(98)}`];
  const service = `"${'s'.repeat(63)}`;
  const spansOf = (list, first) => list.map((name, i) => span(name, { id: first + i }));
  await send(daemon, `${service} and more`, spansOf(names, 1));
  await daemon.reloadWith({ rules: [] });
  await send(daemon, service, spansOf(['GET /1'], 100));
  const cut = `x${'é'.repeat(63)}`;
  const labels = ['GET /:id', 'GET /:id', '[redacted]', odd, cut, cut, 'GET /1'];
  await assertFigures(
    daemon,
    labels.map((name) => [`${service}/${name}`, 1000]),
  );
});

test('past the limits, names and then services share a series, and totals stay exact', async (t) => {
  const daemon = await startReceiver(t, DROP_ALL);
  let id = 0;
  const spansOf = (count) => Array.from({ length: count }, (_, i) => span(`n${i}`, { id: ++id }));
  await send(daemon, 'wild', spansOf(3000));
  const resourceSpans = Array.from({ length: 300 }, (_, i) =>
    request(spansOf(10), { 'service.name': `s${i}` }),
  ).flatMap((one) => one.resourceSpans);
  await post(daemon.address, pack({ resourceSpans }));
  await send(daemon, 'wild', spansOf(1));
  await daemon.flush();

  const series = await scrape(daemon);
  const keys = Object.keys(series);
  const count = (pattern) => keys.filter((key) => pattern.test(key)).length;
  const total = (pattern) =>
    keys.reduce((sum, key) => sum + (pattern.test(key) ? series[key].requests_total : 0), 0);
  assert.equal(count(/^wild\/n/), 400);
  assert.equal(total(/^wild\/n0$/), 2);
  assert.equal(total(/^wild\/\(other names\)$/), 2600);
  assert.equal(count(/^s100\/n/), 10);
  assert.equal(count(/\/n\d/), 2000);
  assert.equal(total(/^s254\//), 10);
  assert.equal(total(/^\(other services\)\/\(other names\)$/), 450);
  assert.equal(total(/./), id);
});

test('a process that stays active keeps its name while thousands come and go', async (t) => {
  const daemon = await startControlled(t, DROP_ALL);
  const connection = await connect(daemon.address);
  await connection.write([named(1, 'api')]);
  for (let round = 1; round <= 4; round++) {
    await connection.write([
      { name: 'job', pid: 1, dur: 5, args: { trace_id: round, span_id: 1 } },
      ...Array.from({ length: 1000 }, (_, i) => named(1000 * round + i, `p${round}.${i}`)),
    ]);
    await daemon.untilReceived(1 + 1001 * round);
    await daemon.flush();
  }
  await assertFigures(daemon, Array(4).fill(['api/job', 5]));
});

test('keep_trace shows its counts and its reach, and takes nothing from the figures', async (t) => {
  const rules = [{ drop: 'name == "noise"' }, { keep_trace: 'error' }];
  const daemon = await startReceiver(t, { metrics: ANY_TCP_PORT, rules, look_back: '2m' });
  await send(daemon, 'worker', [span('work', { trace: 1, id: 9, parent: 1 })]);
  await send(
    daemon,
    'shop',
    [1, 2, 3].map((id) => span('GET /', { id, status: { code: id % 3 } })),
  );
  await daemon.flush();
  await assertFigures(daemon, [
    ...[1, 2, 3].map((id) => ['shop/GET /', 1000, id === 2]),
    ['worker/work', 1000],
  ]);
  const page = await metricsOf(daemon);
  const values = (name) =>
    Array.from(page.matchAll(RegExp(`^traced_${name}\\b.* (\\S+)$`, 'gm')), ([, n]) => Number(n));
  assert.deepEqual(values('rule_traces_seen_total'), [3]);
  assert.deepEqual(values('rule_traces_kept_total'), [1]);
  assert.deepEqual(values('look_back_setting_seconds'), [120]);
  assert.ok(values('look_back_reach_seconds')[0] <= 120);
});
