// Perfetto files of other writers, which may say things in any order and in older forms.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import zlib from 'node:zlib';
import { assertSameLines, named } from './support/assertions.mjs';
import { convert, convertFiles, traced } from './support/cli.mjs';
import { X } from './support/events.mjs';
import { dump, saveAs, statsOf } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Cursor, fields } from './support/protobuf.mjs';
import { Random, seeds } from './support/random.mjs';
import { load } from './support/trace-processor.mjs';
import { message } from './support/wire.mjs';

const packets = (list) => message({ 1: list.map((packet) => ({ 10: 1, ...packet })) });
const fileOf = (...list) => scratchFile(packets(list.flat()));
const eventsOf = async (...list) => (await dump('--strict', fileOf(...list))).events;

const [APP, MAIN, WORKER] = [1, 2, 3];
const START = [
  { 60: { 1: APP, 3: { 1: 10, 6: 'app' } } },
  { 60: { 1: MAIN, 4: { 1: 10, 2: 10, 5: 'main' } } },
  { 60: { 1: WORKER, 4: { 1: 10, 2: 11, 5: 'worker' } } },
];
const track = (uuid, parent, name, more) => ({ 60: { 1: uuid, 5: parent, 2: name, ...more } });
const counter = (uuid, parent, name, more = {}) => track(uuid, parent, name, { 8: more });
const at = (us, uuid, event) => ({ 8: us * 1000, 11: { 11: uuid, ...event } });
const begin = (us, uuid, name, more) => at(us, uuid, { 9: 1, 23: name, ...more });
const end = (us, uuid, more) => at(us, uuid, { 9: 2, ...more });
const slice = (from, to, uuid, name, more) => [begin(from, uuid, name, more), end(to, uuid)];
const value = (us, uuid, number) => at(us, uuid, { 9: 4, 30: number });
const legacy = (us, uuid, phase, name, fields, more) =>
  at(us, uuid, { 22: 'c', 23: name, 6: { 2: phase.charCodeAt(0), ...fields }, ...more });

const span = ({ name, ts, dur }) => `${name} ${ts / 1000n} ${dur / 1000n}`;
const spansIn = async (file) => (await load(file))('select name, ts, dur from slice').map(span);
const arrows = (trace) => trace.arrows().map(({ from, to }) => `${from.name} > ${to.name}`);
const values = (trace) => trace.counters().map(({ name, value }) => `${name} = ${value}`);

/** Converts the packets, and gives `check` what Perfetto shows of the result, and the input's path. */
async function converted(t, list, check) {
  const input = fileOf(...list);
  await inPerfetto(t, await convertFiles(['--strict', input]), (trace) => check(trace, input));
}

test('tracks and counters of one name stay apart, and show their parents', (t) =>
  converted(
    t,
    [
      START,
      [track(4, APP, 'disk A'), track(5, APP, 'disk B')],
      [track(6, 4, 'reads'), track(7, 5, 'reads'), track(8, 5, 'reads')],
      [track(9, MAIN, 'gpu'), track(10, WORKER, 'gpu'), track(11, 12, 'x'), track(12, 11, 'y')],
      [6, 7, 8, 9, 10, 11].flatMap((uuid) => slice(uuid, 40 - uuid, uuid, 'a')),
      [counter(20, 4, 'queue'), counter(21, 5, 'queue')],
      [counter(22, MAIN, 'heap'), counter(23, WORKER, 'heap'), counter(24, MAIN, 'alone')],
      [20, 21, 22, 23, 24].map((uuid) => value(1, uuid, uuid)),
    ],
    (trace) => {
      assert.deepEqual(
        trace.slices.map(({ thread, depth }) => `${thread} ${depth}`),
        [
          'disk A / reads 0',
          'disk B / reads 0',
          'disk B / reads (2) 0',
          'main 10 / gpu 0',
          'worker 11 / gpu 0',
          'y / x 0',
        ],
      );
      assert.deepEqual(values(trace), [
        'alone = 24',
        'disk A queue = 20',
        'disk B queue = 21',
        'main 10 heap = 22',
        'worker 11 heap = 23',
      ]);
    },
  ));

test('a descriptor may follow its events and its children', (t) =>
  converted(
    t,
    [
      [value(1, 9, 5), ...slice(1, 2, 8, 'a'), ...slice(3, 4, WORKER, 'b')],
      [counter(9, APP, 'queue'), track(8, APP, 'jobs'), value(2, 9, 6)],
      START,
    ],
    (trace) => {
      assert.deepEqual(values(trace), ['queue = 5', 'queue = 6']);
      assert.deepEqual(
        trace.slices.map(({ name, process, thread }) => `${name} ${process} ${thread}`),
        ['a app jobs', 'b app worker'],
      );
    },
  ));

for (const seed of seeds(2)) {
  test(`shuffled begins and ends pair by time, as in Perfetto (seed ${seed})`, (t) => {
    const random = new Random(seed);
    const endpoints = [MAIN, APP, 4, 5].flatMap((uuid) =>
      [0, 10, 20].flatMap((us) => [
        ...slice(us + 1, us + 8, uuid, `outer ${uuid}`, { 22: 'one' }),
        ...slice(us + 2, us + 4, uuid, `inner ${uuid}`, { 22: 'two' }),
      ]),
    );
    const shuffled = random
      .shuffled(endpoints)
      .map((endpoint) => ({ ...endpoint, 10: random.between(1, 3) }));
    const tracks = [track(4, APP, 'named'), { 60: { 1: 5, 5: APP } }];
    return converted(t, [START, tracks, shuffled], async (trace, input) => {
      assert.equal(trace.slices.length, endpoints.length / 2);
      assertSameLines(trace.slices.map(span), await spansIn(input));
    });
  });
}

test('an async track that is too long to sort is paired as a thread', async () => {
  const endpoints = Array.from({ length: 33_000 }, (_, i) =>
    slice(3 * i, 3 * i + 2, 5, 'a'),
  ).flat();
  const stats = await statsOf(fileOf(START, { 60: { 1: 5, 5: APP } }, endpoints.reverse()));
  const { count, total_ns } = named(stats.spans, 'a');
  assert.deepEqual([count, total_ns], [33_000, 66_000_000]);
});

test('slices that were each written whole may cross', async () => {
  const events = await eventsOf(START, slice(1, 5, MAIN, 'a'), slice(3, 9, MAIN, 'b'));
  assert.deepEqual([named(events, 'a').dur, named(events, 'b').dur], [4, 6]);
});

test('arrows by bind id, and those of async slices', (t) =>
  converted(
    t,
    [
      START,
      slice(1, 2, MAIN, 'post', { 6: { 8: 77, 13: 2 } }),
      slice(3, 4, WORKER, 'relay', { 6: { 8: 77, 13: 3 } }),
      legacy(5, MAIN, 'X', 'run', { 3: 1, 8: 77, 13: 1 }),
      { 60: { 1: 5, 5: APP } },
      slice(10, 11, MAIN, 'ask', { 36: 1 }),
      slice(12, 13, 5, 'fetch', { 36: 1 }),
      slice(14, 15, APP, 'done', { 42: 1 }),
    ],
    (trace) =>
      assertSameLines(arrows(trace), [
        'post > relay',
        'relay > run',
        'ask > fetch',
        'fetch > done',
      ]),
  ));

test('legacy events show as Perfetto shows them', (t) =>
  converted(
    t,
    [
      START,
      legacy(1, MAIN, 'X', 'whole', { 3: 5 }, { 4: { 10: 'n', 4: 3 } }),
      [legacy(10, MAIN, 'B', 'pair'), legacy(11, MAIN, 'I', 'mark'), legacy(14, MAIN, 'E', 'pair')],
      [legacy(2, MAIN, 'b', 'job', { 6: 1 }), legacy(9, WORKER, 'e', 'job', { 6: 1 })],
      [legacy(3, MAIN, 'S', 'old', { 10: 1 }), legacy(8, MAIN, 'F', 'old', { 10: 1 })],
      legacy(20, MAIN, 'X', 'moved', { 3: 2, 19: 11 }),
      [legacy(2, MAIN, 's', 'f', { 6: 4 }), legacy(21, WORKER, 'f', 'f', { 6: 4, 12: 1 })],
      legacy(4, MAIN, 'C', 'cache', {}, { 4: { 10: 'hits', 4: 7 } }),
    ],
    async (trace, input) => {
      assertSameLines(trace.slices.map(span), await spansIn(input));
      assert.deepEqual(named(trace.slices, 'whole').args, { n: 3n });
      assert.equal(named(trace.slices, 'moved').thread, 'worker');
      assert.deepEqual(arrows(trace), ['whole > moved']);
      assert.deepEqual(values(trace), ['cache hits = 7']);
    },
  ));

test("an older writer's thread and times come from its sequence", async () => {
  const events = await eventsOf(
    { 13: 1, 44: { 1: 5, 2: 6, 5: 'io', 6: 100, 7: 50 } },
    { 11: { 1: 2, 2: 1, 23: 'a', 6: { 2: 66 } } },
    { 11: { 1: 7, 2: 3, 6: { 2: 69 } } },
  );
  assert.deepEqual(named(events, 'a'), { ...X('a', 102, 7, { pid: 5, tid: 6 }), tts: 51, tdur: 3 });
});

test('a slice keeps its stack and the values that it carries', async (t) => {
  const interned = { 5: { 1: 1, 2: 'run' }, 6: { 1: 1, 2: 1 }, 7: { 1: 1, 2: 1 } };
  const list = [
    START,
    counter(4, MAIN, 'bytes'),
    begin(1, MAIN, 'a', { 55: { 1: [{ 1: 'main' }, { 1: 'f', 2: 'a.c', 3: 7 }] }, 31: 4, 12: 5 }),
    {
      12: interned,
      ...end(2, MAIN, { 56: 1, 45: 4, 46: Buffer.from(Float64Array.of(9.5).buffer) }),
    },
  ];
  await inPerfetto(t, await convertFiles(['--strict', fileOf(...list)]), (trace) => {
    assert.deepEqual(trace.slices[0].args, {
      'stack[0]': 'main',
      'stack[1]': 'f (a.c:7)',
      'end_stack[0]': 'run',
    });
    assert.deepEqual(values(trace), ['bytes = 5', 'bytes = 9.5']);
  });
});

test("typed args get their names from Perfetto's schema, or from the one in the file", async () => {
  const field = (name, number, type, more) => ({ 1: name, 3: number, 5: type, ...more });
  const schema = {
    2: 'my',
    4: {
      1: 'Job',
      2: [field('state', 1, 14, { 6: '.my.Job.State' }), field('steps', 2, 17, { 4: 3 })],
      4: { 1: 'State', 2: { 1: 'DONE', 2: 2 } },
    },
    7: field('job', 1000, 11, { 2: '.perfetto.protos.TrackEvent', 6: '.my.Job' }),
  };
  const interned = { 4: { 1: 1, 2: 'a.cc', 3: 'Post', 4: 7 }, 20: { 1: 1, 2: 'hello' } };
  const events = await eventsOf(
    START,
    { 12: interned },
    slice(1, 2, MAIN, 'a', {
      4: [
        { 10: 'old', 8: { 1: 1, 2: ['k', 'l'], 3: [{ 5: 1 }, { 1: 2, 4: { 8: 'x' } }] } },
        { 10: 'inner', 16: '.perfetto.protos.DebugAnnotation', 14: { 10: 'k', 4: 1 } },
        { 10: 'typed', 16: '.my.Job', 14: { 1: 9 } },
      ],
      5: { 1: 1 },
      21: { 2: 1 },
      1000: { 1: 2, 2: Buffer.from([1, 4]) },
      1001: { 1: 'text', 2: { 3: 4 } },
    }),
    { 72: { 2: zlib.gzipSync(message({ 1: schema })) } },
  );
  assert.deepEqual(named(events, 'a').args, {
    old: { k: 1, l: ['x'] },
    inner: { k: 1 },
    typed: { state: 9 },
    task: { posted_from: { file_name: 'a.cc', function_name: 'Post', line_number: 7 } },
    log_message: { body: 'hello' },
    job: { state: 'DONE', steps: [-1, 2] },
    field_1001: { field_1: 'text', field_2: { field_3: 4 } },
  });
});

test('atrace markers are read, whichever CPU has them, and the rest is named', async (t) => {
  const print = (us, tid, text) => ({ 1: us * 1000, 2: tid, 3: { 2: `${text}\n` } });
  const late = [print(5, 8, 'E'), print(7, 7, 'F|7|load|3'), print(9, 7, 'H|7|net|3')];
  const early = [
    print(1, 8, 'B|7|draw|all'),
    print(2, 8, 'C|7|frames|60'),
    print(3, 8, 'S|7|load|3'),
    print(4, 8, 'G|7|net|get|3'),
    print(4, 8, 'I|7|tap'),
    print(4, 8, 'hello'),
    { 1: 10, 2: 0, 4: { 5: 'render', 6: 8 } },
  ];
  const input = fileOf({ 1: { 1: 0, 2: late } }, { 1: { 1: 1, 2: early } }, { 37: {} });
  const output = await convertFiles(['--strict', input]);
  assert.match(output.stderr, /kernel events from ftrace \(2\), native heap profiles \(1\)/);
  await inPerfetto(t, output, (trace) => {
    assertSameLines(trace.slices.map(span), ['draw|all 1 4', 'load 3 4', 'get 4 5', 'tap 4 0']);
    const { pid, tid, thread } = named(trace.slices, 'draw|all');
    assert.deepEqual([pid, tid, thread], [7, 8, 'render']);
    assert.deepEqual(values(trace), ['frames = 60']);
  });
});

test('packets compressed by zstd are read, up to the limit', async () => {
  const zstd = (input) => ({ 133: execFileSync('zstd', ['-1c'], { input }) });
  const good = zstd(packets([...START, ...slice(1, 6, MAIN, 'a')]));
  const { events, stderr } = await dump(fileOf(zstd(Buffer.alloc(2 ** 26 + 1)), good));
  assert.equal(named(events, 'a').dur, 5);
  assert.equal(stderr.match(/more than 64 MiB/g).length, 1);
});

const selfByName = ({ functions }) => Object.fromEntries(functions.map((f) => [f.name, f.self]));

test('addresses get the symbols, and threads the names, that follow the samples', async (t) => {
  const ids = [1, 2, 3];
  const input = fileOf(
    {
      13: 1,
      12: {
        16: { 1: 1, 2: 'abcd' },
        17: { 1: 1, 2: 'libapp.so' },
        19: { 1: 1, 2: 1, 7: 1 },
        6: ids.map((id) => ({ 1: id, 3: 1, 4: id * 256 })),
        7: ids.map((id) => ({ 1: id, 2: id })),
      },
    },
    ids.map((id) => ({ 8: id * 1e6, 66: { 2: 7, 3: 8, 4: id } })),
    {
      2: {
        1: [
          { 1: 7, 3: 'server' },
          { 1: 99, 3: 'idle' },
        ],
        2: { 1: 8, 2: 'worker', 3: 7 },
      },
    },
    {
      61: {
        1: '/libapp.so',
        2: 'abcd',
        3: [
          { 1: 256, 2: { 1: 'parse', 2: 'a.c', 3: 3 } },
          { 1: 512, 2: [{ 1: 'inlined' }, { 1: 'parse', 2: 'a.c', 3: 9 }] },
        ],
      },
    },
  );
  await inPerfetto(t, await convertFiles(['--strict', input]), (trace) => {
    assert.deepEqual(
      trace.samples().map(({ process, thread, stack }) => `${process} ${thread} ${stack}`),
      ['server worker parse', 'server worker parse;inlined', 'server worker libapp.so+0x300'],
    );
    assert.deepEqual(trace.query('select pid from process where pid = 99'), []);
  });
});

test('stack samples, with their parts spelled out or interned', async (t) => {
  const stack = (name) => ({ 1: [{ 1: 'main' }, { 1: name }] });
  const interned = {
    5: { 1: 1, 2: 'work' },
    6: { 1: 1, 2: 1 },
    7: { 1: 1, 2: 1 },
    48: { 1: 1, 2: 7, 3: 8 },
  };
  const input = fileOf(
    { 13: 1, 12: interned, 8: 1e6, 135: { 2: 1, 6: 1, 9: { 3: 1 }, 11: 1e6 } },
    { 8: 2e6, 135: { 1: { 2: 7, 3: 8 }, 5: stack('wait') } },
    { 44: { 1: 7, 2: 9, 6: 2000 } },
    { 54: { 1: [1, 1], 2: [1000, 1000] } },
  );
  await inPerfetto(t, await convertFiles(['--strict', input]), (trace) =>
    assert.deepEqual(
      trace.samples().map(({ ts, tid, stack }) => `${ts / 1000n} ${tid} ${stack}`),
      ['1000 8 work', '2000 8 main;wait', '3000 9 work', '4000 9 work'],
    ),
  );

  const allocation = (name, bytes) => ({ 8: 5, 135: { 1: { 2: 7 }, 5: stack(name), 11: bytes } });
  const heap = fileOf({ 59: { 100: { 2: { 3: 4 } } } }, allocation('a', 900), allocation('b', 100));
  assert.deepEqual(selfByName(await statsOf(heap)), { a: 900, b: 100, main: 0 });
});

test("a counter's unit is kept, also when the file is saved again", async (t) => {
  const input = fileOf(
    [counter(1, 0, 'heap', { 6: 'KiB' }), counter(2, 0, 'rss', { 3: 3 }), counter(3, 0, 'x')],
    [value(1, 1, 5), value(1, 2, 6), value(1, 3, 7)],
  );
  const output = await convertFiles([await saveAs('perfetto', input)]);
  assert.ok(fs.readFileSync(output.perfetto).includes(message({ 8: { 6: 'KiB' } })));
  await inPerfetto(t, output, ({ query }) =>
    assert.deepEqual(query("select name from counter_track where unit = 'bytes'"), [
      { name: 'rss' },
    ]),
  );
});

test('a saved file gives back the keys that Perfetto cannot show', async () => {
  const args = { 'http.status_code': 500, http_status_code: 1, list: { 'a[0]': 2, '': 3 } };
  const { perfetto } = await convert([X('a', 0, 5, { args }), X('b', 9, 5)]);
  const { events } = await dump(perfetto, '--filter', 'args.http.status_code >= 500');
  assert.deepEqual(named(events, 'a').args, args);
});

/** The numbers at the start of a message, and any after its other fields, by field. */
function numbersIn(bytes) {
  const numbers = {};
  for (const cursor = new Cursor(bytes); cursor.at < bytes.length;) {
    const [tag, number] = [Number(cursor.varint()), Number(cursor.varint())];
    if (tag & 7) cursor.take(number);
    else numbers[tag >> 3] = number;
  }
  return numbers;
}

test('sort indexes are also written as ranks', async (t) => {
  const index = (name, tid, n) => ({ ph: 'M', name, pid: 1, tid, args: { sort_index: n } });
  const output = await convert([
    X('a', 0, 5, { pid: 1, tid: 1 }),
    index('thread_sort_index', 1, 2),
    index('process_sort_index', 1, 4),
  ]);
  const descriptors = fields(fields([fs.readFileSync(output.perfetto)], 1), 60).map(numbersIn);
  assert.deepEqual(descriptors[0], { 1: 0, 19: 1, 20: 1 });
  assert.deepEqual(
    descriptors.slice(1).map((numbers) => numbers[12]),
    [4, 2],
  );
  await inPerfetto(t, output, ({ slices }) => assert.equal(slices.length, 1));
  assert.equal((await traced(['stats', output.perfetto])).stderr, '');
});

test('files have the same uuid only if they are the same', async (t) => {
  const events = Array.from({ length: 6000 }, (_, i) => X('a', 10 * i, 5));
  const withLonger = (at) => events.map((event, i) => (i === at ? X('a', 10 * i, 6) : event));
  const variants = [events, events, withLonger(5999), withLonger(900)];
  await inPerfetto(t, await Promise.all(variants.map((v) => convert(v))), (...traces) => {
    const uuids = traces.map(
      ({ query }) => query("select str_value uuid from metadata where name = 'trace_uuid'")[0].uuid,
    );
    assert.equal(uuids[0], uuids[1]);
    assert.equal(new Set(uuids).size, 3);
  });
});
