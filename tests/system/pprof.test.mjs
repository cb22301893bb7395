// pprof profiles, in and out.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { convertFiles, traced } from './support/cli.mjs';
import { startConfigured } from './support/configured.mjs';
import { ndjson, X } from './support/events.mjs';
import { why } from './support/explained.mjs';
import { sampledProfile, statsOf, succeed, weightsByName, weightsIn } from './support/formats.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { pprofOf, readPprof, realPprof, topIn } from './support/pprof.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { message } from './support/wire.mjs';

const MS = 1e6;
const CPU = ['samples/count', 'cpu/nanoseconds'];
const HEAP = ['alloc_objects/count', 'alloc_space/bytes', 'inuse_space/bytes'];
const [TRACE, SPAN] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7'];
const ticks = (count) => [count, count * 10 * MS];
const ROWS = [
  [['main', 'serve>parse'], ticks(3), { route: '/a', trace_id: TRACE, span_id: SPAN }],
  [['main', 'serve', 'render'], ticks(5), { route: '/b' }],
  [['gc'], ticks(1), { bytes: 64, span_id: SPAN }],
];
const flat = (stack) => stack.flatMap((location) => location.split('>'));
const WEIGHTS = weightsByName(ROWS.map(([stack, values]) => [flat(stack), values[1]]));
const more = (text) => ({ 9: 1.7e18, 11: { 1: text('cpu'), 2: text('nanoseconds') }, 12: 10 * MS });
const PROFILE = pprofOf(CPU, ROWS, { more });
const HEAP_ROWS = [
  [['keep'], [2, 300, 200]],
  [['churn'], [9, 9000, 0]],
];

const selves = async (content, ...args) => {
  const { functions } = await statsOf(scratchFile(content), ...args);
  return Object.fromEntries(functions.filter((f) => f.self).map((f) => [f.name, f.self]));
};

async function toPprof(...args) {
  const file = path.join(scratchDir(), 'out.pprof');
  await succeed(['convert', '--strict', ...args, '-o', file]);
  return file;
}

async function assertRefused(content, mention, ...args) {
  const { status, stderr } = await traced(['stats', scratchFile(content), ...args]);
  assert.equal(status, 1, stderr);
  assert.match(stderr, mention);
}

test('every encoding of a profile gives the same weights, inlined frames included', async () => {
  for (const content of [
    PROFILE,
    gzipSync(PROFILE),
    pprofOf(CPU, ROWS, { packs: false }),
    pprofOf(CPU, ROWS, { idOf: (n) => 2 ** 40 - 977 * n }),
  ]) {
    const stats = await statsOf(scratchFile(content));
    assert.deepEqual([stats.unit, stats.samples, weightsIn(stats)], ['ns', 3, WEIGHTS]);
    assert.deepEqual([stats.functions[0].file, stats.functions[0].line], ['a.go', 7]);
  }
});

test('the viewers show its rows from its start', async (t) => {
  const outputs = await convertFiles([scratchFile(PROFILE)]);
  const [{ weights }] = (await readSpeedscope(outputs)).ofKind('merged');
  assert.deepEqual(weights.get('serve'), { self: 0, total: 80_000 });
  await inPerfetto(t, outputs, ({ samples }) => {
    assert.equal(BigInt(samples()[0].ts), 17n * 10n ** 17n);
    assert.deepEqual(
      new Set(samples().map(({ stack }) => stack)),
      new Set(ROWS.map(([stack]) => flat(stack).join(';'))),
    );
  });
});

test('the sample type is the chosen one, or the default, or the last', async () => {
  const named = pprofOf(HEAP, HEAP_ROWS, { more: (text) => ({ 14: text('alloc_space') }) });
  assert.deepEqual(await selves(pprofOf(HEAP, HEAP_ROWS)), { keep: 200 });
  assert.deepEqual(await selves(named), { churn: 9000, keep: 300 });
  assert.deepEqual(await selves(named, '--sample-type', 'alloc_objects'), { churn: 9, keep: 2 });
  assert.deepEqual(await selves(pprofOf(['wall/milliseconds'], [[['f'], [2]]])), { f: 2 * MS });
  await assertRefused(named, /it has alloc_objects, alloc_space, inuse_space/, '--sample-type=cpu');
});

test('diff finds the function that grew', async () => {
  const rowsOf = (extra) =>
    Array.from({ length: 900 }, (_, i) => [[`f${i < extra ? 0 : i % 9}`], ticks(1)]);
  const files = [0, 400].map((extra) => scratchFile(pprofOf(CPU, rowsOf(extra))));
  assert.match((await succeed(['diff', '--top', '1', ...files])).stdout, /\bf0\b/);
});

test('addresses, mangled names and empty stacks get names', async () => {
  const rows = [[0x400300], ['_ZN4shop4Cart5totalEi'], []].map((stack) => [stack, [1]]);
  assert.deepEqual(await selves(pprofOf(['n/count'], rows)), {
    'libapp.so+0x1300': 1,
    'shop::Cart::total': 1,
    '(unknown)': 1,
  });
});

test('drop_frames cuts a stack, except at its root and where keep_frames matches', async () => {
  const rows = [
    [['a', 'b>malloc(int)', 'c'], [1]],
    [['malloc', 'd'], [2]],
    [['e', 'mallocx'], [4]],
    [['f', 'my_malloc'], [8]],
  ];
  const patterns = (text) => ({ 7: text('malloc.*|free'), 8: text('mallocx') });
  assert.deepEqual(await selves(pprofOf(['n/count'], rows, { more: patterns })), {
    b: 1,
    d: 2,
    mallocx: 4,
    my_malloc: 8,
  });
});

test('a negative, wrong or huge row is counted, and costs no other', async () => {
  const rows = [[5], [-3], [1, 2], [2 ** 62]].map((values) => [['f'], values]);
  const input = scratchFile(pprofOf(['space/bytes'], rows));
  const { stdout, stderr } = await succeed(['stats', '--json', input]);
  assert.equal(JSON.parse(stdout).sampled, 5);
  for (const cause of [/1 event .*negative/, /at byte \d+: .*one value for each/, /time axis/]) {
    assert.match(stderr, cause);
  }
});

test('a profile that cannot be read whole is refused, with the cause', async () => {
  await assertRefused(PROFILE.subarray(0, -3), /cut short/);
  await assertRefused(gzipSync(PROFILE).subarray(0, -30), /cut short/);
  await assertRefused(Buffer.concat([PROFILE, PROFILE]), /several profiles/);
  await assertRefused(pprofOf(CPU, []), /no value above 0/);
  const types = message({ 1: Array(255).fill({ 1: 1, 2: 2 }) });
  await assertRefused(Buffer.concat([PROFILE, types]), /256 sample types/);
  const strings = Buffer.alloc(8e6, message({ 6: '' }));
  await assertRefused(Buffer.concat([PROFILE, strings]), /over 4 million/);
});

test('labels name threads for filters, and ids tie rows to their trace', async () => {
  assert.deepEqual(await selves(PROFILE, '--filter', 'thread == "route=/b"'), { render: 50 * MS });
  assert.deepEqual(await selves(PROFILE, '--filter', `trace == "${TRACE}"`), { parse: 30 * MS });
});

test('many sets of labels cost threads and labels, but no weight', async () => {
  const rows = Array.from({ length: 5000 }, (_, i) => [['f'], [1], { id: `${i}`.padEnd(999) }]);
  const input = scratchFile(pprofOf(['n/count'], rows));
  const { stdout, stderr } = await succeed(['stats', '--json', input]);
  const { threads, sampled } = JSON.parse(stdout);
  assert.deepEqual([threads, sampled], [1025, 5000]);
  assert.match(stderr, /labels of samples/);
});

test('a secret label is redacted', async () => {
  const input = scratchFile(pprofOf(['n/count'], [[['f'], [1], { tenant: 'acme', a: 'b' }]]));
  const config = scratchFile(JSON.stringify({ rules: [{ redact: ['tenant'] }] }));
  const [[, , labels]] = readPprof(await toPprof(input, '-c', config)).rows;
  assert.deepEqual(labels, { tenant: '[redacted]', a: 'b' });
});

test('pprof to pprof keeps the type, the values, the frames and the labels', async () => {
  const copy = readPprof(await toPprof(scratchFile(PROFILE)));
  assert.deepEqual([copy.types, copy.defaultType], [CPU, 'cpu']);
  assert.deepEqual(
    copy.rows,
    ROWS.map(([stack, ...rest]) => [flat(stack), ...rest]),
  );
  assert.ok(copy.functions.includes('parse a.go:7'));
});

test('each unit gets its own type, and threads become labels', async () => {
  const inputs = [
    JSON.stringify(sampledProfile([[['a'], 7]])),
    pprofOf(HEAP, HEAP_ROWS),
    'main;b 4\n',
  ].map((content) => scratchFile(content));
  const { types, defaultType, rows } = readPprof(await toPprof(...inputs));
  assert.deepEqual(types, [
    'samples/count',
    'time/nanoseconds',
    'inuse_space/bytes',
    'count/count',
  ]);
  assert.equal(defaultType, 'time');
  assert.deepEqual(
    rows.map(([, values]) => `${values}`),
    ['1,7000,0,0', '0,0,200,0', '0,0,0,4'],
  );
  assert.match(rows[0][2].thread, /main/);
});

test('of a live heap the last profile is written, and of allocations the sum', async () => {
  const heap = (ts, selfSize, type) => {
    const children = [{ callFrame: { functionName: 'f' }, selfSize }];
    const head = { callFrame: { functionName: '(root)' }, selfSize: 0, children };
    return { name: 'HeapProfile', ph: 'i', pid: 7, ts, args: { profile: { head }, type } };
  };
  const events = [heap(1, 100), heap(2, 30), heap(3, 500, 'allocated'), heap(4, 7, 'allocated')];
  const { types, rows } = readPprof(await toPprof(scratchFile(ndjson(events))));
  assert.deepEqual(types, ['inuse_space/bytes', 'alloc_space/bytes']);
  assert.deepEqual(
    rows.map(([, values]) => `${values}`),
    ['30,0', '0,507'],
  );
});

test('slices and spans give their self times', async () => {
  const span = { traceId: TRACE, id: SPAN, name: 'GET /', timestamp: 1, duration: 9 };
  const inputs = [ndjson([X('outer', 20, 10), X('inner', 22, 3)]), JSON.stringify([span])];
  const { rows } = readPprof(await toPprof(...inputs.map((text) => scratchFile(text))));
  assert.deepEqual(Object.fromEntries(rows.map(([stack, values]) => [stack.at(-1), values[1]])), {
    outer: 7000,
    inner: 3000,
    'GET /': 9000,
  });
});

test('the output is gzipped once, whatever its name', async () => {
  const [input, file] = [scratchFile(PROFILE), path.join(scratchDir(), 'out.pprof.gz')];
  await succeed(['convert', input, '-o', file]);
  const { stdout } = await traced(['convert', input, '-o', '-', '--to', 'pprof']);
  assert.deepEqual(stdout, fs.readFileSync(file));
  assert.equal(readPprof(file).rows.length, 3);
});

test('rows and strings beyond the memory limits are all written', async () => {
  const rows = Array.from({ length: 40_000 }, (_, i) => [
    ['main', `f${i % 100}`],
    ticks(1),
    { trace_id: (i + 1).toString(16).padStart(32, 'f'), span_id: SPAN },
  ]);
  const copy = await toPprof(scratchFile(pprofOf(CPU, rows)));
  assert.deepEqual(readPprof(copy).rows, rows);
  assert.equal((await statsOf(copy)).sampled, 400_000 * MS);
});

test('a daemon writes it as one of its formats', async (t) => {
  const cwd = scratchDir();
  const outputs = [{ dir: 'all' }, { dir: 'profiles', formats: ['pprof'] }];
  const daemon = await startConfigured(t, { outputs }, { cwd });
  await daemon.send([X('work', 0, 5)]);
  await daemon.stop();
  const dir = path.join(cwd, 'profiles');
  const [name] = fs.readdirSync(dir).filter((file) => file.endsWith('.pprof'));
  assert.deepEqual(readPprof(path.join(dir, name)).rows[0].slice(0, 2), [['work'], [1, 5000]]);
  assert.equal((await statsOf(dir)).sampled, 5000);
});

test("why takes a span's function from the rows that name it", async () => {
  const spans = scratchFile(
    ndjson([X('GET /a', 1.7e15, 100_000, { args: { trace_id: TRACE, span_id: SPAN } })]),
  );
  for (const labels of [{ trace_id: TRACE, span_id: SPAN }, { span_id: SPAN }]) {
    const rows = [
      [['main.serve', 'main.price', 'runtime.memmove'], ticks(7), labels],
      [['main.other'], ticks(9)],
    ];
    const { causes } = await why(spans, scratchFile(pprofOf(CPU, rows, { more })));
    assert.deepEqual(
      causes.map((cause) => [cause.kind, cause.ns, cause.function]),
      [
        ['cpu', 70 * MS, 'main.price'],
        ['unknown', 30 * MS, undefined],
      ],
    );
  }
});

test('diff counts the ticks that a row stands for', async () => {
  const profile = (count) =>
    scratchFile(
      pprofOf(
        CPU,
        [
          [['grew'], ticks(count)],
          [['same'], ticks(3000)],
        ],
        { more },
      ),
    );
  assert.match(
    (await traced(['diff', profile(1000), profile(3000)])).stdout.toString(),
    /\+100%.* grew/,
  );
});

const pprof = realPprof();

test(
  'the real pprof reads the same weights',
  { skip: !pprof && 'needs pprof or Go on PATH' },
  async () => {
    const input = scratchFile(PROFILE);
    const copy = await toPprof(input);
    for (const file of [input, copy]) assert.deepEqual(topIn(pprof, file, 'ns'), WEIGHTS);
    const ofTrace = topIn(pprof, copy, 'ns', `-tagfocus=trace_id=${TRACE}`);
    assert.deepEqual(ofTrace.get('main'), { self: 0, total: 30 * MS });
  },
);
