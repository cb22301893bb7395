// Reading OTLP: its forms in files and streams, its spellings, damage, limits and secrets.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { assertWithinBound } from './support/assertions.mjs';
import { convertFiles, traced } from './support/cli.mjs';
import { configFile } from './support/configured.mjs';
import { linesOf } from './support/controlled.mjs';
import { collected, startFleet } from './support/fleet.mjs';
import { statsOf } from './support/formats.mjs';
import { unlessInstalled } from './support/installed.mjs';
import { flushed, reasonsOf, startObserved, untilStatus, completed } from './support/observed.mjs';
import {
  ANY_OTLP_PORT,
  framed,
  pack,
  post,
  request,
  span,
  spans,
  startReceiver,
} from './support/otlp.mjs';
import { SAMPLES, scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { sum } from './support/public-figures.mjs';
import { message } from './support/wire.mjs';

const json = JSON.stringify;
const SECRET = 'hunter2hunter2';

/** Converts files to OTLP/JSON. Resolves to its text, its spans by name, and what was said. */
async function readFiles(...args) {
  const file = path.join(scratchDir(), 'out.otlp.json');
  const { stderr } = await traced(['convert', ...args, '-o', file]);
  assert.ok(fs.existsSync(file), stderr);
  const text = fs.readFileSync(file, 'utf8');
  const all = linesOf(text)
    .flatMap((line) => JSON.parse(line).resourceSpans)
    .flatMap(({ resource, scopeSpans }) => scopeSpans.map((scope) => ({ resource, ...scope })))
    .flatMap(({ spans: list, ...heads }) => list.map((one) => ({ ...one, ...heads })));
  const names = all.map(({ name }) => name).sort();
  return { text, stderr, names, spans: Object.fromEntries(all.map((one) => [one.name, one])) };
}

const read = (content, ...args) => readFiles(scratchFile(content), ...args);
const valuesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, value]));
const withValues = (name, id, values) => ({
  ...span(name, { id }),
  attributes: Object.entries(values).map(([key, value]) => ({ key, value })),
});
const countOf = (stderr, fate) =>
  sum(
    [...stderr.matchAll(new RegExp(`(\\d+) events? ${fate}`, 'g'))].map(([, count]) =>
      Number(count),
    ),
  );
const lines = (requests) => requests.map((one) => `${json(one)}\n`).join('');
const frame = (bytes) => framed(Buffer.from(bytes)).subarray(1);
const zstd = (input) => execFileSync('zstd', ['-q'], { input });

const SAMPLE_DIR = path.join(SAMPLES, 'otlp');
const FIGURES = `with ids as (select dur, extract_arg(arg_set_id, 'debug.trace_id') trace,
      extract_arg(arg_set_id, 'debug.span_id') id, extract_arg(arg_set_id, 'debug.parent_id') parent
    from slice where dur > 0),
  spans as (select distinct * from ids where id is not null)
  select count(*) spans, count(distinct trace) traces, sum(dur) duration_ns, sum(parent is null) roots,
    sum(parent is not null and trace || parent not in (select trace || id from spans)) orphans
  from spans`;

test(
  'real exports give their figures',
  { skip: !fs.existsSync(SAMPLE_DIR) && 'needs the samples in ../shared' },
  async (t) => {
    const [columns, ...rows] = linesOf(fs.readFileSync(path.join(SAMPLE_DIR, 'expected.tsv'))).map(
      (line) => line.split('\t'),
    );
    for (const row of rows) {
      const { file, ...expected } = Object.fromEntries(
        columns.map((column, i) => [column, row[i]]),
      );
      const at = path.join(SAMPLE_DIR, file);
      const files = file.endsWith('/')
        ? fs.readdirSync(at).map((name) => path.join(at, name))
        : [at];
      const outputs = await convertFiles(['--strict', ...files]);
      const { text } = await readFiles(outputs.perfetto);
      const all = linesOf(text)
        .flatMap((line) => JSON.parse(line).resourceSpans)
        .flatMap((one) => one.scopeSpans)
        .flatMap((one) => one.spans);
      const counted = [
        all.filter(({ status }) => status?.code === 2),
        all.flatMap(({ events = [] }) => events),
        all.flatMap(({ links = [] }) => links),
      ];
      assert.deepEqual(
        counted.map(({ length }) => `${length}`),
        [expected.errors, expected.events, expected.links],
        file,
      );
      await inPerfetto(t, outputs, ({ query }) => {
        for (const [column, value] of Object.entries(query(FIGURES)[0]))
          assert.equal(`${value}`, expected[column], `${column} of ${file}`);
        assert.equal(
          `${query('select count(*) n from slice where dur = 0')[0].n}`,
          expected.events,
          file,
        );
      });
    }
  },
);

const TWO = [
  request([span('a', { id: 1 })]),
  request([span('b', { id: 2 })], { 'service.name': 'stock' }),
];
const BOTH = { resourceSpans: TWO.flatMap(({ resourceSpans }) => resourceSpans) };
const FORMS = {
  protobuf: () => pack(BOTH),
  'gzipped protobuf': () => gzipSync(pack(BOTH)),
  JSON: () => json(BOTH),
  'JSON with another member first': () => json({ version: 1, ...BOTH }),
  'JSON as Windows saves it': () => `\ufeff${json(BOTH, null, 2).replaceAll('\n', '\r\n')}`,
  'JSON with no indentation': () => json(BOTH, null, 2).replaceAll(/^ +/gm, ''),
  'JSON lines': () => lines(TWO),
  'indented requests in a row': () => TWO.map((one) => json(one, null, 2)).join('\n'),
  'an array of requests': () => json(TWO, null, 2),
  frames: () => Buffer.concat(TWO.map((one) => frame(pack(one)))),
  'gRPC messages': () => Buffer.concat([framed(gzipSync(pack(TWO[0])), 1), framed(pack(TWO[1]))]),
  'zstd frames': () => Buffer.concat([frame(zstd(pack(TWO[0]))), frame(zstd(json(TWO[1])))]),
};

for (const [form, make] of Object.entries(FORMS)) {
  test(
    `OTLP is read in the form of ${form}`,
    { skip: form.startsWith('zstd') && unlessInstalled('zstd') },
    async () => {
      const { names, spans: found, stderr } = await read(make(), '--strict');
      assert.deepEqual(names, ['a', 'b'], stderr);
      assert.deepEqual(valuesOf(found.b.resource), { 'service.name': { stringValue: 'stock' } });
    },
  );
}

test('large requests are read whole, from a pipe too', async () => {
  const large = request(spans('s', 30_000, 1, { text: 'x'.repeat(60) }));
  for (const input of [pack(large), json(large), framed(gzipSync(pack(large)), 1)]) {
    const { stdout, stderr } = await traced(['stats', '--json', '-'], { input });
    assert.equal(JSON.parse(stdout).slices, 30_000, stderr);
  }
});

test('all spellings of JSON are taken', async () => {
  const spelled = `{"resource_spans":[{"scope_spans":[{"spans":[{"unknown":[{}],"n\\u0061me":"a",
    "trace_id":"AAECAwQFBgcICQoLDA0ODw==","span_id":"00000000000000AB","parentSpanId":null,
    "kind":"SPAN_KIND_SERVER","status":{"code":"STATUS_CODE_ERROR"},"links":null,"flags":"257",
    "start_time_unix_nano":1700000000000000001,"endTimeUnixNano":"1.8e18","attributes":[
    {"value":{"intValue":-5},"key":"bare"},{"key":"least","value":{"intValue":"-9223372036854775808"}},
    {"key":"huge","value":{"intValue":1e+21}},{"key":"edge","value":{"intValue":9223372036854776000}},
    {"key":"null","value":{"doubleValue":null}},{"key":"inf","value":{"doubleValue":"-Infinity"}},
    {"key":"whole","value":{"doubleValue":2}},{"key":"lone","value":{"stringValue":"\\ud800"}},
    {"key":"url","value":{"bytesValue":"-_8"}},{"key":"list","value":{"arrayValue":{"values":[{},null]}}}]}],
    "scope":{"name":"late"}}],"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"late"}}]}}]}`;
  const { a } = (await read(spelled, '--strict')).spans;
  assert.deepEqual(
    [
      a.traceId,
      a.spanId,
      a.parentSpanId,
      a.kind,
      a.status,
      a.flags,
      a.startTimeUnixNano,
      a.endTimeUnixNano,
      a.scope,
    ],
    [
      '000102030405060708090a0b0c0d0e0f',
      '00000000000000ab',
      undefined,
      2,
      { code: 2 },
      257,
      '1700000000000000001',
      '1800000000000000000',
      { name: 'late' },
    ],
  );
  assert.deepEqual(valuesOf(a), {
    bare: { intValue: '-5' },
    least: { intValue: '-9223372036854775808' },
    huge: { doubleValue: 1e21 },
    edge: { doubleValue: 2 ** 63 },
    null: { doubleValue: 'NaN' },
    inf: { doubleValue: '-Infinity' },
    whole: { doubleValue: 2 },
    lone: { stringValue: '\ufffd' },
    url: { bytesValue: '+/8=' },
    list: { arrayValue: { values: [{}, {}] } },
  });
});

test('what an event has no place for comes out again', async () => {
  const unknownFields = message({ 99: 'later' }).toString('base64');
  const odd = {
    ...span('odd', { dur: -5, kind: 9, status: { code: 7 }, unknownFields }),
    attributes: [
      { value: { boolValue: false } },
      { key: 'a', value: { intValue: '1' } },
      { key: 'a', value: { intValue: '2' } },
    ],
    events: [{ name: 'no time', droppedAttributesCount: 2 }],
  };
  const { resource, scope, ...found } = (await read(json(request([odd])))).spans.odd;
  assert.deepEqual(
    [found, scope, resource],
    [odd, { name: 'test' }, request([]).resourceSpans[0].resource],
  );
});

const nested = (depth) => (depth ? { arrayValue: { values: [nested(depth - 1)] } } : {});
const BAD_SPANS = [
  [{ traceId: '' }, /trace id is missing/],
  [{ traceId: '0'.repeat(32) }, /all zeros/],
  [{ spanId: 'abcd' }, /span's id is .* not 8 bytes/],
  [{ parentSpanId: 'abcd' }, /parent id/],
  [{ traceId: 'z'.repeat(32) }, /"traceId" has an invalid value/],
  [{ name: 5 }, /"name" has an invalid value/],
  [{ startTimeUnixNano: '-1' }, /"startTimeUnixNano" has an invalid value/],
  [{ endTimeUnixNano: '18446744073709551615' }, /after the year/],
  [{ attributes: [{ key: 'deep', value: nested(49) }] }, /nested too deep/],
];

test('a bad span is rejected alone, with its line and cause', async () => {
  const good = withValues('good', 1, { deep: nested(48) });
  for (const [change, cause] of BAD_SPANS) {
    const { names, stderr } = await read(
      lines([TWO[1], request([{ ...span('bad', { id: 3 }), ...change }, good])]),
    );
    assert.deepEqual([names, countOf(stderr, 'rejected')], [['b', 'good'], 1]);
    assert.match(stderr, new RegExp(`input:2: .*${cause.source}`));
  }
});

test('a resource that is too large costs only its own spans', async () => {
  const large = request([span('c', { id: 3 })], { text: 'x'.repeat(256 * 1024) });
  for (const input of [lines([large, TWO[0]]), Buffer.concat([TWO[0], large].map(pack))]) {
    const { names, stderr } = await read(input);
    assert.deepEqual(names, ['a']);
    assert.match(stderr, /larger than 256 KiB/);
  }
});

test('a file that is cut short keeps the spans before the cut', async () => {
  const three = request([span('a', { id: 1 }), span('b', { id: 2 }), span('c', { id: 3 })]);
  for (const whole of [pack(three), frame(pack(three)), Buffer.from(json(three))]) {
    const { names, stderr } = await read(whole.subarray(0, -20));
    assert.deepEqual([names, countOf(stderr, 'rejected')], [['a', 'b'], 1], stderr);
    assert.match(stderr, /at byte \d+: |input:1:\d+: /);
  }
});

test('damaged lines and other signals do not harm the lines after them', async () => {
  const metrics = json({ resourceMetrics: [{ scopeMetrics: [] }] });
  const { names, stderr } = await read(
    `ans":[]}]}\n${lines([TWO[0]])}{"resourceSpans":[{"scopeSpans":[\n${metrics}\n${lines([TWO[1]])}`,
  );
  assert.deepEqual(
    [names, countOf(stderr, 'rejected'), countOf(stderr, 'left out')],
    [['a', 'b'], 2, 1],
    stderr,
  );
  assert.match(stderr, /input:3:34: /);
});

test('malformed UTF-8 is replaced and counted', async () => {
  const bad = request([span('aXb', { attributes: { kXy: 'X' } })]);
  for (const bytes of [pack(bad), Buffer.from(json(bad))]) {
    const { spans: found, stderr } = await read(bytes.map((byte) => (byte === 0x58 ? 0xff : byte)));
    assert.deepEqual(valuesOf(found['a\ufffdb']), { 'k\ufffdy': { stringValue: '\ufffd' } });
    assert.match(stderr, /not UTF-8/);
  }
});

const strings = (...list) => ({
  arrayValue: { values: list.map((stringValue) => ({ stringValue })) },
});
const mapOf = (values) => ({ kvlistValue: { values: withValues('', 1, values).attributes } });

/** A request with `key` and every kind of value that a secret may hide in, in every place. */
function withSecrets(key) {
  const url = `https://example.org/?${key}=${SECRET}`;
  const { attributes } = withValues('', 1, {
    [key]: { bytesValue: Buffer.from(SECRET).toString('base64') },
    command: strings('app', `--${key}`, SECRET),
    inner: mapOf({ [key]: mapOf({ [SECRET]: { intValue: 1 } }) }),
    header: mapOf({ value: { stringValue: SECRET }, name: { stringValue: key } }),
    link: { stringValue: url },
    raw: { bytesValue: Buffer.from(url).toString('base64') },
    plain: { stringValue: 'stays' },
  });
  const unknownFields = message({ 99: url }).toString('base64');
  const one = span(url, { traceState: url, status: { code: 2, message: url }, unknownFields });
  const { traceId, spanId, startTimeUnixNano: timeUnixNano } = one;
  const full = {
    ...one,
    attributes,
    events: [{ name: url, timeUnixNano, attributes }],
    links: [{ traceId, spanId, attributes }],
  };
  const scopeSpans = [{ scope: { name: url, attributes }, schemaUrl: url, spans: [full] }];
  return { resourceSpans: [{ resource: { attributes, unknownFields }, scopeSpans }] };
}

function assertRedacted(text) {
  const decoded = [...text.matchAll(/"(?:bytesValue|unknownFields)":"(.*?)"/g)].map(([, base64]) =>
    Buffer.from(base64, 'base64'),
  );
  assert.doesNotMatch(text + decoded.join(''), new RegExp(SECRET));
  assert.equal(text.match(/"stays"/g).length, 5);
}

test('secrets are redacted wherever they are', async () => {
  assertRedacted((await read(json(withSecrets('password')), '-c', configFile({}))).text);
  assert.match((await read(json(withSecrets('password')))).text, new RegExp(SECRET));
});

test("a collector's own rules redact resources, scopes and links", async (t) => {
  const host = { listen: [ANY_OTLP_PORT], redact_credentials: false };
  const fleet = await startFleet(t, { host });
  assert.equal((await post(fleet.host.addresses[0], withSecrets('password'))).status, 200);
  assertRedacted((await readFiles((await collected(fleet)).perfetto)).text);
});

test('a resource is one process in all files, and services stay apart', async (t) => {
  const shop = { 'service.name': 'shop', 'host.name': 'one', 'process.pid': 1 };
  const resources = [
    [shop, { ...shop, 'process.pid': '1', more: true }],
    [{ ...shop, 'host.name': 'two' }],
    [{ ...shop, 'service.name': 'stock' }],
    [
      { 'service.name': 'a', 'service.instance.id': 'x' },
      { 'service.name': 'a', 'service.instance.id': 'x', more: true },
    ],
    [{ 'service.name': 'a', 'service.instance.id': 'y' }],
    [{ 'service.name': 'b' }, { 'service.name': 'b' }],
    [{}],
  ];
  let id = 0;
  const files = resources.flatMap((same, group) =>
    same.map((resource, i) =>
      scratchFile((i ? json : pack)(request([span(`${group}`, { id: ++id })], resource))),
    ),
  );
  await inPerfetto(t, await convertFiles(files), ({ slices }) => {
    const distinct = (of) => new Set(slices.map(of)).size;
    assert.deepEqual(
      [distinct(({ pid }) => pid), distinct(({ pid, name }) => `${pid} ${name}`)],
      [7, 7],
    );
    assert.match(slices.find(({ name }) => name === '2').process, /^stock/);
    assert.equal(slices.find(({ name }) => name === '6').process, 'unknown_service');
  });
});

test('JSON lines are sent and tailed, and a line that is too long is lost alone', async (t) => {
  const log = scratchFile('');
  const daemon = await startObserved(t, completed({ tail: log, limits: { event_size: '4KiB' } }));
  const input = lines([TWO[0], request(spans('long', 100, 10)), request([span('c', { id: 3 })])]);
  await traced(['send', '--to', daemon.addresses[0]], { input });
  fs.appendFileSync(log, lines([TWO[1]]));
  await untilStatus(daemon, ({ events }) => events.received === 4);
  assert.equal(reasonsOf(await flushed(daemon)).too_large, 1);
  assert.equal((await statsOf(daemon.config.outputs[0].dir)).slices, 3);
});

test('long names and many names come out whole', async (t) => {
  const daemon = await startReceiver(t);
  const many = spans('', 60_000).map((one, i) => ({
    ...one,
    name: i ? `name ${i}` : 'n'.repeat(100_000),
  }));
  assert.equal((await post(daemon.addresses[0], pack(request(many)))).status, 200);
  await flushed(daemon);
  assert.deepEqual(
    (await readFiles(daemon.config.outputs[0].dir)).names,
    many.map(({ name }) => name).sort(),
  );
});

test('spans that would swell in memory are rejected alone', async (t) => {
  const daemon = await startReceiver(t);
  const ids = (id) => ({ 1: 't'.repeat(16), 2: `span ${id}`.padEnd(8) });
  const swelling = Array.from({ length: 12 }, (_, id) => ({
    ...ids(id),
    11: Array(20_000).fill(''),
  }));
  const huge = request([
    span('huge', { attributes: { text: 'x'.repeat(19 << 20) } }),
    span('a', { id: 2 }),
  ]);
  for (const body of [message({ 1: { 2: { 2: [...swelling, ids(99)] } } }), huge]) {
    assert.equal((await post(daemon.addresses[0], body)).status, 200);
  }
  const status = await flushed(daemon);
  assert.ok(reasonsOf(status).too_large > 1, json(status.reasons));
  assert.equal(status.events.written + reasonsOf(status).too_large, 15);
  assertWithinBound(daemon.peakMiB());
});
