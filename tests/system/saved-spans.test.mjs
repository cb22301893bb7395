// Chrome JSON and NDJSON files keep all of a span.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { traced } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { B, E, event, ndjson, onWallClock, processName, X } from './support/events.mjs';
import { dump, saveAs, statsOf, succeed } from './support/formats.mjs';
import { needsSchema, randomRequest } from './support/otlp-files.mjs';
import { scratchFile } from './support/paths.mjs';
import { Random, seeds } from './support/random.mjs';
import { eventsOf, hexId, randomSpans, traceId } from './support/span-forests.mjs';
import { load, NEEDS_PERFETTO } from './support/trace-processor.mjs';

const FORMATS = ['chrome', 'ndjson'];
const begins = (events) => events.filter(({ ph }) => ph === 'b');
const byText = (items) => items.map((item) => JSON.stringify(item)).sort();

/** What the inputs hold, in no order and less the names of senders. */
const contentOf = async (...args) =>
  byText((await dump(...args)).events.filter(({ ph }) => ph !== 'M'));

for (const seed of seeds(2)) {
  const random = new Random(seed);
  const spans = randomSpans(random, { traces: 30, most: 20 });
  for (const span of spans) span.dur *= Math.sign(random.between(0, 20));
  const input = scratchFile(ndjson(eventsOf(spans)));

  test(
    `Perfetto shows each span of a Chrome file once (seed ${seed})`,
    NEEDS_PERFETTO,
    async () => {
      const query = await load(await saveAs('chrome', input));
      const arg = (key) => `extract_arg(arg_set_id, 'args.${key}')`;
      const rows = query(`select name, ts, dur, ${arg('trace_id')} trace, ${arg('span_id')} id,
      ${arg('parent_id')} parent, ${arg('traced.orphan')} orphan from slice order by id`);
      const expected = spans.map(({ name, ts, dur, trace, id, parent }) => ({
        name,
        ts: BigInt(ts) * 1000n,
        dur: BigInt(dur) * 1000n,
        trace: traceId(trace),
        id: hexId(id),
        parent: parent ? hexId(parent) : null,
        orphan: parent === 0xfffffff ? 1n : null,
      }));
      assert.deepEqual(
        rows.sort((a, b) => a.id.localeCompare(b.id)),
        expected,
      );
      assert.deepEqual(query(`select name from stats where value > 0 and severity != 'info'`), []);
    },
  );

  test(`a file that is saved again stays the same (seed ${seed})`, async () => {
    const expected = await contentOf(input);
    for (const format of FORMATS) {
      assert.deepEqual(await contentOf(await saveAs(format, input)), expected);
    }
  });
}

test('an orphan loses its mark once its parent is there', async () => {
  const span = (id, parent) => eventsOf([{ trace: 1, id, parent, name: 'a', ts: 1, dur: 1 }]);
  const child = await saveAs('ndjson', scratchFile(ndjson(span(2, 1))));
  const marks = async (...files) =>
    begins((await dump(...files)).events).map(({ args }) => args['traced.orphan']);
  assert.deepEqual(await marks(child), [true]);
  assert.deepEqual(await marks(child, scratchFile(ndjson(span(1)))), [undefined, undefined]);
});

test('ids that were inherited or derived, and all kinds of slices, come back', async () => {
  const named = { args: { trace_id: 'req-17' } };
  const ids = (id) => ({ pid: 2, args: { trace_id: hexId(7), span_id: id, parent_id: 1 } });
  const input = scratchFile(
    ndjson([
      X('on thread', 0, 100, named),
      X('twin', 0, 100),
      event('i', 'note', 5),
      event('b', 'async', 10, { id: 1, cat: 'net', ...named }),
      event('b', 'inner', 11, { id: 1, cat: 'net' }),
      event('n', 'step', 12, { id: 1, cat: 'net' }),
      event('e', 'inner', 13, { id: 1, cat: 'net' }),
      event('e', 'async', 20, { id: 1, cat: 'net' }),
      X('with cpu', 0, 50, { ...ids(1), tts: 3, tdur: 20 }),
      B('unfinished', 10, ids(2)),
      X('later', 60, 10, { ...ids(3), tid: 2 }),
    ]),
  );
  const copy = await saveAs('ndjson', input);
  assert.deepEqual(await contentOf(copy), await contentOf(input));

  const rowsOf = async (file) => (await statsOf(file)).spans.map((r) => ({ ...r, worst_file: 0 }));
  assert.deepEqual(byText(await rowsOf(copy)), byText(await rowsOf(input)));

  const { events } = await dump(copy);
  const argsOf = (wanted) => events.find(({ name }) => name === wanted).args;
  assert.deepEqual(argsOf('on thread'), named.args);
  assert.equal(argsOf('twin'), undefined);
  assert.equal(argsOf('inner').trace_id, 'req-17');
  assert.equal(argsOf('inner').parent_id, argsOf('async').span_id);
});

test('spans that rotation cut are whole again', async (t) => {
  const outputs = [{ dir: 'out', formats: ['ndjson'] }];
  const daemon = await startControlled(t, { look_back: '0', outputs });
  const ids = (id, more) => ({ args: { trace_id: traceId(1), span_id: hexId(id) }, ...more });
  const segments = [
    [B('sync', 0, ids(1)), event('b', 'async', 1, ids(2, { id: 1 })), X('tick', 10, 1, ids(3))],
    [B('hung', 15, ids(4, { tid: 2 })), X('tick', 20, 1, ids(5))],
    [E('sync', 30), event('e', 'async', 41, { id: 1 })],
  ];
  const files = [];
  for (const events of segments) {
    await daemon.send(onWallClock([processName('api'), ...events]));
    files.push(...(await daemon.flush()));
  }
  const { spans } = await statsOf(...files);
  assert.deepEqual(
    spans.map((row) => [row.name, row.async, row.count, row.total_ns / 1000]),
    [
      ['async', true, 1, 40],
      ['sync', false, 1, 30],
      ['hung', false, 1, 26],
      ['tick', false, 1 + 1, 2],
    ],
  );
  const saved = begins((await dump(...files)).events);
  assert.deepEqual(saved.map(({ traced_span: { id } }) => Number(id)).sort(), [1, 2, 3, 4, 5]);
});

const text = (key, stringValue) => ({ key, value: { stringValue } });
const resourceOf = (...attributes) => ({ resource: { attributes } });

const AWKWARD = [
  text('trace_id', 'mine'),
  text('span_id', 'mine'),
  text('parent_id', 'mine'),
  text('otel', 'mine'),
  text('traced', 'mine'),
  text('traced.orphan', 'mine'),
  text('attribute.trace_id', 'mine too'),
  text('looks like bytes', 'AAEC'),
  text('looks like a double', 'NaN'),
  { key: 'bytes', value: { bytesValue: 'AAEC/w==' } },
  { key: 'whole double', value: { doubleValue: 2 } },
  { key: 'large', value: { intValue: '9223372036854775807' } },
  { key: 'empty', value: {} },
  {
    key: 'nested',
    value: {
      arrayValue: { values: [{ doubleValue: '-Infinity' }, { bytesValue: 'AAAAAAAAAAAA' }] },
    },
  },
];

const otlpSpan = (id, more) => ({
  traceId: traceId(1),
  spanId: hexId(id),
  name: `span ${id}`,
  startTimeUnixNano: String(1700000000000000001n + BigInt(id)),
  endTimeUnixNano: '1700000000900000007',
  ...more,
});

const REQUEST = {
  resourceSpans: [
    {
      ...resourceOf(text('service.name', 'shop')),
      schemaUrl: 'https://example.com/1',
      scopeSpans: [
        {
          scope: { name: 'http', version: '1' },
          spans: [
            otlpSpan(1, { kind: 2, flags: 769, attributes: AWKWARD }),
            otlpSpan(2, {
              parentSpanId: hexId(99),
              traceState: 'ot=th:c',
              status: { code: 2, message: 'failed' },
              attributes: AWKWARD,
              droppedEventsCount: 2,
              events: [
                { timeUnixNano: '1700000000950000000', name: 'late', attributes: AWKWARD },
                { timeUnixNano: '1700000000000000000', name: 'early' },
              ],
              links: [{ traceId: traceId(2), spanId: hexId(1), attributes: AWKWARD }],
            }),
          ],
        },
      ],
    },
  ],
};

/** Each span of an OTLP/JSON file, with its resource and scope. */
const flatten = (requests) =>
  requests
    .flatMap(({ resourceSpans }) => resourceSpans)
    .flatMap(({ scopeSpans, ...resource }) => scopeSpans.map((scope) => ({ resource, ...scope })))
    .flatMap(({ resource, spans, ...scope }) => spans.map((span) => ({ ...span, resource, scope })))
    .sort((a, b) => a.spanId.localeCompare(b.spanId));

async function otlpOf(file) {
  const copy = scratchFile('', 'copy.otlp.json');
  await succeed(['convert', '--strict', file, '-o', copy]);
  return flatten(fs.readFileSync(copy, 'utf8').trim().split('\n').map(JSON.parse));
}

for (const format of FORMATS) {
  test(`OTLP comes back unchanged from a ${format} file`, async () => {
    const saved = await saveAs(format, scratchFile(JSON.stringify(REQUEST)));
    assert.deepEqual(await otlpOf(saved), flatten([REQUEST]));
    assert.equal(fs.readFileSync(saved, 'utf8').match(/service\.name/g).length, 1);
  });
}

test('random OTLP gives the same spans through a Chrome file', needsSchema, async () => {
  const request = await randomRequest(seeds(1)[0], 300);
  const expected = await otlpOf(request);
  assert.equal(expected.length, 300);
  assert.deepEqual(await otlpOf(await saveAs('chrome', request)), expected);
});

test('viewers get our ids, and an attribute of the same name beside them', async () => {
  const [root] = begins((await dump(scratchFile(JSON.stringify(REQUEST)))).events);
  assert.equal(root.args.trace_id, traceId(1));
  assert.equal(root.args.parent_id, undefined);
  assert.equal(root.args['attribute.parent_id'], 'mine');
});

test('a span belongs to the service of its resource, whatever its process is called', async () => {
  const saved = fs.readFileSync(
    await saveAs('ndjson', scratchFile(JSON.stringify(REQUEST))),
    'utf8',
  );
  const renamed = saved.replaceAll('"name":"shop', '"name":"host a: shop');
  assert.notEqual(renamed, saved);
  const folded = fs.readFileSync(await saveAs('folded', scratchFile(renamed)), 'utf8');
  assert.match(folded, /^shop;span 1 /);
});

test('a file holds more resources than it has numbers for', async () => {
  const resourceSpans = Array.from({ length: 4200 }, (_, i) => ({
    ...resourceOf(text('service.name', 'shop'), text('n', `${i}`)),
    scopeSpans: [{ scope: { name: 'http' }, spans: [otlpSpan(i + 1)] }],
  }));
  const saved = await saveAs('ndjson', scratchFile(JSON.stringify({ resourceSpans })));
  assert.deepEqual(await otlpOf(saved), flatten([{ resourceSpans }]));
});

const forged = (member, more) =>
  X('forged', 1, 1, { traced_span: { trace: traceId(1), id: hexId(1), ...member }, ...more });
const definition = (json) => ({ ph: 'M', traced_span: { resource: 1, json } });

test('a sender gets no secret past redaction through the private member', async (t) => {
  const daemon = await startControlled(t, { outputs: [{ dir: 'out', formats: ['ndjson'] }] });
  await daemon.send([
    definition(resourceOf(text('service.name', 'shop'), text('password', 'hunter2'))),
    forged({ resource: 1, flags: 128, name: 'http://a/?token=hunter2' }),
    forged(
      { id: hexId(2), renamed: [0], bytes: [0], entries: 1 },
      { args: { password: 'hunter22' } },
    ),
  ]);
  const saved = fs.readFileSync((await daemon.flush())[0], 'utf8');
  assert.equal(saved.match(/"forged".*"ph":"b"/g).length, 2);
  assert.match(saved, /service\.name/);
  assert.doesNotMatch(saved, /hunter2|"bytes"/);
  await daemon.report();
});

test('an event whose private member is not valid is rejected alone', async () => {
  const bad = [
    X('forged', 1, 1, { traced_span: 'text' }),
    forged({ trace: 'short' }),
    forged({ trace: '0'.repeat(32) }),
    forged({ id: undefined }),
    forged({ kind: -1 }),
    forged({ resource: 4097 }),
    forged({ added: 5 }),
    forged({ as: 'C' }),
    forged({ bytes: 1 }),
    forged({}, { ph: 'C' }),
    definition({ resource: { attributes: 1 } }),
  ];
  // These claim what is not there, and are taken without it.
  const good = forged({ resource: 1, scope: 9, flags: 1, added: 4 }, { args: { kept: 1 } });
  const input = scratchFile(ndjson([...bad, good]));
  const { stdout, stderr } = await traced(['convert', input, '-o', '-', '--to', 'ndjson']);
  const [span, ...others] = begins(stdout.toString().trim().split('\n').map(JSON.parse));
  assert.deepEqual(others, []);
  assert.equal(span.args.kept, 1);
  assert.deepEqual(span.traced_span, { trace: traceId(1), id: hexId(1), as: 'X', added: 2 });
  assert.match(stderr, /input:1\b.*"traced_span" is for the files that traced writes/);
  assert.match(stderr, new RegExp(`\\b${bad.length}\\b.*rejected|rejected.*\\b${bad.length}\\b`));
});
