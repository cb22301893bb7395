// Reads Jaeger's JSON and Zipkin's.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { convertFiles, tryConvert } from './support/cli.mjs';
import { configFile } from './support/configured.mjs';
import { EPOCH_NS, X } from './support/events.mjs';
import { statsOf, succeed } from './support/formats.mjs';
import { convertToSpans, needsSchema, parentage } from './support/otlp-files.mjs';
import { SAMPLES, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Random } from './support/random.mjs';

const EPOCH_US = Number(EPOCH_NS / 1000n);
const TRACE = '0bf92f3577b34da6a3ce929d0e0e4736';
const SHORT_TRACE = 'a3ce929d0e0e4736';
const fileOf = (json) => scratchFile(typeof json === 'string' ? json : JSON.stringify(json));
const read = (json, ...flags) => convertToSpans(fileOf(json), ...flags);

/** The names of the spans that are read, how many events are rejected, and what is said. */
async function outcomeOf(json) {
  const { stdout, stderr } = await succeed(['stats', '--json', fileOf(json)]);
  const names = JSON.parse(stdout).spans.map(({ name }) => name);
  const rejections = [...stderr.matchAll(/(\d+) events? rejected/g)];
  return [names.sort().join(), rejections.reduce((sum, [, n]) => sum + Number(n), 0), stderr];
}

async function assertOutcome(json, names, rejected, message = /^/) {
  const [actualNames, actualRejected, stderr] = await outcomeOf(json);
  assert.deepEqual([actualNames, actualRejected], [names, rejected], stderr);
  assert.match(stderr, message);
}

const tag = (key, type, value) => ({ key, type, value });
const reference = (refType, spanID, traceID = TRACE) => ({ refType, traceID, spanID });
const jaegerSpan = (operationName, spanID, start, more) => ({
  ...{ traceID: TRACE, spanID, operationName, startTime: EPOCH_US + start, duration: 5 },
  ...{ references: null, tags: null, logs: null, processID: 'p1', ...more },
});
const jaegerTrace = (spans, serviceName = 'shop') => ({
  warnings: null,
  spans,
  processes: { p1: { serviceName, tags: [tag('host.name', 'string', 'web-1')] } },
});

test("a Jaeger span's tags, logs and process become those of OTLP", needsSchema, async () => {
  const tags = [
    ...[tag('span.kind', 'string', 'server'), tag('error', 'bool', true)],
    tag('otel.status_description', 'string', 'no stock'),
    ...[tag('otel.scope.name', 'string', 'http'), tag('otel.library.version', 'string', '2')],
    ...[tag('w3c.tracestate', 'string', 'a=1'), tag('otel.dropped_events_count', 'int64', 3)],
    ...[tag('big', 'int64', '9007199254740993'), tag('ratio', 'float64', 2)],
    ...[tag('blob', 'binary', 'AAEC'), tag('cached', 'bool', false), tag('port', 'string', '80')],
    ...[tag('wrong', 'int64', 'many'), { key: 'untyped', value: 1.5 }],
  ];
  const logs = [
    { fields: [tag('n', 'int64', 1), tag('event', 'string', 'retry')], timestamp: EPOCH_US + 1 },
    { timestamp: EPOCH_US + 2, fields: [tag('message', 'string', 'hi')] },
  ];
  const { spans } = await read(
    jaegerTrace([
      jaegerSpan('get', 'a1', 0, { traceID: TRACE.slice(1), flags: 1, tags, logs }),
      jaegerSpan('own', 'a2', 1, {
        process: { serviceName: 'db' },
        tags: [tag('error', 'string', 'false')],
      }),
    ]),
  );
  const [span, own] = spans;
  assert.deepEqual([span.traceId, span.spanId], [TRACE, '00000000000000a1']);
  assert.deepEqual([span.start, span.dur, span.kind, span.flags], [EPOCH_NS, 5000n, 2, 1]);
  assert.deepEqual(span.status, { code: 2, message: 'no stock' });
  assert.deepEqual(span.scope, { name: 'http', version: '2' });
  assert.deepEqual([span.traceState, span.droppedEventsCount], ['a=1', 3]);
  assert.deepEqual(span.resource, { 'service.name': 'shop', 'host.name': 'web-1' });
  assert.deepEqual(span.attributes, {
    ...{ big: 9007199254740993n, ratio: 2, blob: Buffer.from([0, 1, 2]), cached: false },
    ...{ port: '80', wrong: 'many', untyped: 1.5 },
  });
  assert.deepEqual(span.events, [
    { name: 'retry', ts: EPOCH_NS + 1000n, attributes: { n: 1n } },
    { name: 'log', ts: EPOCH_NS + 2000n, attributes: { message: 'hi' } },
  ]);
  assert.deepEqual(
    [own.resource, own.status, own.attributes],
    [{ 'service.name': 'db' }, undefined, { error: false }],
  );
});

test("Jaeger's references give one parent, and links", needsSchema, async () => {
  // The UI saves each span's ancestors inside it.
  let copy = jaegerSpan('root', 'root', 0);
  for (let i = 0; i < 200; i++) copy = { ...copy, references: [{ span: copy }] };
  const { spans } = await read(
    jaegerTrace([
      jaegerSpan('root', 'root', 0, { parentSpanID: '0' }),
      jaegerSpan('child', 'b', 1, {
        references: [
          reference('CHILD_OF', 'f', SHORT_TRACE),
          reference('FOLLOWS_FROM', 'c'),
          { ...reference('CHILD_OF', 'root'), span: copy },
        ],
      }),
      jaegerSpan('old', 'c', 2, { parentSpanID: '0b' }),
      jaegerSpan('later', 'd', 3, { references: [reference('FOLLOWS_FROM', 'c')] }),
      jaegerSpan('same id', 'd', 3, { duration: 1 }),
      jaegerSpan('old', 'c', 2, { parentSpanID: '0b' }),
    ]),
  );
  assert.deepEqual(parentage(spans), [
    ...['root', 'child < root', 'old < child', 'later < old', 'same id'],
  ]);
  assert.deepEqual(
    spans[1].links.map((link) => [link.traceId, link.attributes['opentracing.ref_type']]),
    [
      [SHORT_TRACE.padStart(32, '0'), 'child_of'],
      [TRACE, 'follows_from'],
    ],
  );
});

test("each of Jaeger's wrappers is read, and p1 holds within its trace", needsSchema, async () => {
  const first = jaegerTrace([jaegerSpan('a', '1', 0)]);
  const second = jaegerTrace([jaegerSpan('b', '2', 1, { traceID: 'by hand' })], 'db');
  const lines = [first, second].map((trace) => JSON.stringify(trace, null, 1)).join('\n');
  for (const json of [{ errors: null, data: [first, second] }, [first, second], lines]) {
    await assertOutcome(json, 'a,b', 0);
  }
  await assertOutcome({ total: 1, data: first }, 'a', 0);
  const { spans } = await read({ data: [first, second] });
  assert.deepEqual(
    spans.map((span) => span.resource['service.name']),
    ['shop', 'db'],
  );
});

test('a trace has at most 4 MiB of processes', async () => {
  const process = { serviceName: 'shop', tags: [tag('a', 'string', 'x'.repeat(100_000))] };
  const processes = Object.fromEntries(Array.from({ length: 50 }, (_, i) => [`p${i}`, process]));
  const spans = [jaegerSpan('a', '1', 0), jaegerSpan('b', '2', 0, { processID: 'p49' })];
  await assertOutcome({ spans, processes }, 'a', 1, /over 4 MiB of processes/);
});

const zipkinSpan = (name, id, start, more) => ({
  ...{ name, traceId: SHORT_TRACE, id, timestamp: EPOCH_US + start, duration: 5 },
  ...{ localEndpoint: { serviceName: 'shop' }, ...more },
});
const inDb = { localEndpoint: { serviceName: 'db' } };

test("a Zipkin span's tags and endpoints become those of OTLP", needsSchema, async () => {
  const { spans } = await read([
    zipkinSpan('get', 'a1', 0, {
      kind: 'CLIENT',
      localEndpoint: { serviceName: 'shop', ipv4: '10.0.0.1' },
      remoteEndpoint: { serviceName: 'db', ipv6: '::1', port: '5432' },
      tags: { error: '', rows: '3', 'otel.scope.name': 'pg' },
      annotations: [{ timestamp: EPOCH_US + 1, value: 'ws' }],
    }),
    {
      traceId: TRACE,
      id: 'a2',
      kind: 'BATCH',
      timestamp: EPOCH_US + 1,
      tags: { error: 'refused' },
    },
  ]);
  const [span, bare] = spans;
  assert.deepEqual([span.kind, span.status, span.scope], [3, { code: 2 }, { name: 'pg' }]);
  assert.deepEqual(span.resource, { 'service.name': 'shop' });
  assert.deepEqual(span.attributes, {
    ...{ rows: '3', 'network.local.address': '10.0.0.1', 'peer.service': 'db' },
    ...{ 'network.peer.address': '::1', 'network.peer.port': 5432n },
  });
  assert.deepEqual(span.events, [{ name: 'ws', ts: EPOCH_NS + 1000n, attributes: {} }]);
  assert.deepEqual([bare.name, bare.dur, bare.status.message], [undefined, 0n, 'refused']);
  assert.deepEqual(bare.attributes, { 'span.kind': 'BATCH' });
});

test("Zipkin's shared spans and late parts are joined in any order", needsSchema, async () => {
  const late = (id, more) => ({ traceId: SHORT_TRACE, id, ...more });
  const parts = [
    zipkinSpan('root', '1', 0, { kind: 'SERVER', duration: undefined }),
    zipkinSpan('call', '2', 1, { parentId: '1', kind: 'CLIENT', duration: 9 }),
    zipkinSpan('serve', '2', 1, { parentId: '1', kind: 'SERVER', shared: true, ...inDb }),
    zipkinSpan('scan', '3', 2, { parentId: '2', ...inDb }),
    zipkinSpan('no client', '4', 3, { parentId: '1', shared: true }),
    zipkinSpan('inside', '5', 4, { parentId: '4' }),
    late('1', { duration: 50, tags: { late: 'root' } }),
    late('2', { shared: true, tags: { late: 'serve' } }),
    late('6', { name: 'alone', annotations: [{ timestamp: EPOCH_US + 5, value: 'wr' }] }),
  ];
  for (const json of [parts, [[...parts].reverse()], new Random(1).shuffled(parts)]) {
    const { spans } = await read(json, '--strict');
    assert.deepEqual(parentage(spans), [
      ...['root', 'call < root', 'serve < call', 'scan < serve', 'no client < root'],
      ...['inside < no client', 'alone'],
    ]);
    assert.equal(spans[0].dur, 50_000n);
    assert.deepEqual(
      spans.slice(0, 3).map((span) => span.attributes.late),
      ['root', undefined, 'serve'],
    );
  }
});

test('a span has at most 64 late parts', async () => {
  const late = Array(66).fill({ traceId: SHORT_TRACE, id: '1' });
  await assertOutcome([zipkinSpan('a', '1', 0), ...late], 'a', 2, /over 64 parts/);
});

test('more shared spans than are indexed in memory all find their clients', async () => {
  const count = 105_000;
  const half = (name, more) =>
    Array.from({ length: count }, (_, i) => {
      const id = (i + 1).toString(16);
      return { traceId: id, id, name, timestamp: EPOCH_US + i, ...more };
    });
  const halves = [half('serve', { shared: true, duration: 1 }), half('call', { duration: 3 })];
  const { spans } = await statsOf(fileOf(halves));
  assert.deepEqual(
    spans.map(({ name, count, self_ns }) => [name, count, self_ns]),
    [
      ['call', count, 2000 * count],
      ['serve', count, 1000 * count],
    ],
  );
});

const secret = 'https://shop.test/?token=hunter2';
for (const [format, wrap, spanOf, withUrl, noStart] of [
  [
    'jaeger',
    (spans) => ({ data: [jaegerTrace(spans)] }),
    (name, id, more) => jaegerSpan(name, id, 0, { traceID: SHORT_TRACE, ...more }),
    { tags: [tag('http.url', 'string', secret)] },
    { startTime: undefined },
  ],
  [
    'zipkin',
    (spans) => spans,
    (name, id, more) => zipkinSpan(name, id, 0, more),
    { tags: { 'http.url': secret } },
    { timestamp: undefined },
  ],
]) {
  test(`${format}: a trace id of 16 digits is shown so, and secrets are redacted`, async (t) => {
    const input = fileOf(wrap([spanOf('get', 'a1', withUrl)]));
    const outputs = await convertFiles([input, '-c', configFile({}), '--from', format]);
    await inPerfetto(t, outputs, ({ slices: [{ args }] }) => {
      assert.equal(args.trace_id, SHORT_TRACE);
      assert.match(args.http_url, /^https:\/\/shop.test\/\?token=(?!hunter2)/);
    });
  });

  test(`${format}: a bad span is rejected alone, and a cut file keeps its whole spans`, async () => {
    const spans = [spanOf('a', '1'), spanOf('b', '0'), 7, spanOf('c', '2', noStart)];
    const json = JSON.stringify(wrap([...spans, spanOf('d', '3', { tags: 1 }), spanOf('e', '4')]));
    await assertOutcome(json, 'a,e', 4, /at byte \d+: a span has no span id/);

    await assertOutcome(json.slice(0, json.indexOf('"e"')), 'a', 5);
    await assertOutcome(json.replace('"b",', '"b",,'), 'a,e', 4, /expected a key/);
    assert.equal((await tryConvert([fileOf(json), '--strict'])).status, 1);
  });
}

test('a Chrome trace with the keys of Jaeger or Zipkin is still a Chrome trace', async () => {
  const slice = X('draw', 1, 2);
  for (const json of [
    [{ traceId: 'a', id: 'b', ...slice }],
    { ...jaegerTrace([jaegerSpan('a', '1', 0)]), traceEvents: [slice] },
  ]) {
    await assertOutcome(json, 'draw', 0);
  }
});

// Other projects' samples are there only where a copy lies beside the checkout.
const DIR = path.join(SAMPLES, 'public');
const TABLE = path.join(DIR, 'expected-new-formats.tsv');

/** The sum of each name's durations, less the parts that its children cover. */
function selfTimes(spans) {
  const sums = new Map();
  for (const { name, ts, dur, args } of spans) {
    let [self, covered] = [dur, ts];
    for (const child of spans.filter((other) => other.args.parent_id === args.span_id)) {
      const start = child.ts > covered ? child.ts : covered;
      const end = child.ts + child.dur < ts + dur ? child.ts + child.dur : ts + dur;
      if (end > start) [self, covered] = [self - (end - start), end];
    }
    sums.set(name, (sums.get(name) ?? 0n) + self);
  }
  return [...sums].sort((a, b) => Number(b[1] - a[1]));
}

const skip = !fs.existsSync(TABLE) && 'needs the samples in ../shared';

test('the public samples give their expected figures', { skip }, async (t) => {
  const rows = fs.readFileSync(TABLE, 'utf8').split('\n');
  const ours = rows.map((row) => row.split('\t')).filter((row) => /jaeger|zipkin/.test(row[1]));
  assert.ok(ours.length >= 4);
  for (const [file, , count, totalUs, , top, topSelfUs] of ours) {
    const outputs = await convertFiles([path.join(DIR, file), '--strict']);
    await inPerfetto(t, outputs, ({ slices }) => {
      const spans = slices.filter((slice) => slice.dur > 0n && slice.args.span_id);
      const total = spans.reduce((sum, { dur }) => sum + dur, 0n);
      assert.deepEqual([spans.length, total], [Number(count), BigInt(totalUs) * 1000n], file);
      assert.deepEqual(selfTimes(spans)[0], [top, BigInt(topSelfUs) * 1000n], file);
    });
  }
});
